package sqltext

import (
	"fmt"
	"strconv"
	"strings"
)

// Bind rewrites each @name to $1, $2… and returns the names in that order. A repeated name keeps its
// number, names are case-sensitive, and a leading byte-order mark is dropped. In PostgreSQL <@ and ^@ are
// operators, so "less than x" needs a space: a < @x.
func Bind(d Dialect, sql string) (bound string, names []string, err error) {
	l := newLexer(d, sql)
	out := make([]byte, 0, len(sql))
	numbers := map[string]int64{}
	copied := 0
	for t := l.next(); t.kind != endOfText; t = l.next() {
		if t.kind != parameter {
			continue
		}
		name, named := strings.CutPrefix(t.text, "@")
		if !named || name == "" || !isLetter(name[0]) || skip(name, 0, isWordByte) < len(name) {
			return "", nil, fmt.Errorf("the parameter %.64q is not supported: use @name", t.text)
		}
		if numbers[name] == 0 {
			names = append(names, name)
			numbers[name] = int64(len(names))
		}
		out = append(out, l.sql[copied:l.pos-len(t.text)]...)
		if len(out) > 0 && isWordByte(out[len(out)-1]) {
			out = append(out, ' ') // LIMIT$1 would be one identifier
		}
		out = strconv.AppendInt(append(out, '$'), numbers[name], 10)
		copied = l.pos
	}
	if l.err != nil {
		return "", nil, l.err
	}
	return string(append(out, l.sql[copied:]...)), names, nil
}
