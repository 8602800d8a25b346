package sqltext

import "strconv"

// Outline gives what SQLite's driver does not tell of one statement: how many arguments it takes, and
// whether it is of a kind that sets the count of changed rows.
func Outline(sql string) (arguments int, changesRows bool) {
	l := newLexer(SQLite, sql)
	t := l.next()
	for t.text == ";" {
		t = l.next()
	}
	changesRows = t.isAny("INSERT", "UPDATE", "DELETE", "REPLACE", "WITH")
	for ; t.kind != endOfText; t = l.next() {
		if t.kind != parameter {
			continue
		}
		if n, err := strconv.Atoi(t.text[1:]); err == nil {
			arguments = max(arguments, n)
		} else {
			arguments++
		}
	}
	return arguments, changesRows
}
