package sqltext

import (
	"errors"
	"fmt"
)

// Queued judges a statement that will run in a transaction shared with other jobs. It refuses anything but
// one statement that leaves the transaction open and the session as it was. alone reports that the
// statement changes state until the transaction ends, and so must not share it.
func Queued(d Dialect, sql string) (alone bool, err error) {
	worst, statements, err := survey(d, sql)
	switch {
	case err != nil:
		return false, err
	case statements == 0:
		return false, errors.New("the SQL is empty")
	case worst.effect > local:
		return false, worst.refusal()
	case statements > 1:
		return false, errors.New("the SQL holds more than one statement: queue each by itself")
	default:
		return worst.effect == local, nil
	}
}

// Live judges SQL, of any number of statements, that a handler runs on its own transaction. It refuses
// what would end that transaction or change the session.
func Live(d Dialect, sql string) error {
	worst, _, err := survey(d, sql)
	if err == nil && worst.effect > liveOnly {
		return worst.refusal()
	}
	return err
}

// An effect is how far a statement reaches beyond the data. Queued and Live rely on the order.
type effect uint8

const (
	none     effect = iota
	local           // lasts until the transaction ends
	liveOnly        // harmless in a transaction that one handler drives
	streams
	session
	control
)

type finding struct {
	what   string // never the user's text, which may hold secrets
	effect effect
}

func (f *finding) raise(other finding) {
	if other.effect > f.effect {
		*f = other
	}
}

func (f *finding) refusal() error {
	var reason string
	switch f.effect {
	case control:
		reason = "it is transaction control, and the transaction commits when the job completes"
	case session:
		reason = "it reaches past the transaction into the session, which other jobs use too"
	case streams:
		reason = "it needs a data stream, which a plain statement does not have"
	default:
		reason = "it cannot be queued, only run on the job's live transaction"
	}
	return fmt.Errorf("%s is not allowed: %s", f.what, reason)
}

// survey counts the statements and returns the furthest effect of any. The body of a trigger or routine
// belongs to the statement that creates it, yet its parts are judged like statements too: should the
// database see no body there, they would run.
func survey(d Dialect, sql string) (worst finding, statements int, err error) {
	l := newLexer(d, sql)
	inBody := false
	for first := l.next(); first.kind != endOfText; first = l.next() {
		if first.text == ";" {
			continue
		}
		if inBody && first.is("END") && l.peek().endsStatement() {
			inBody = false
			continue
		}
		if !inBody {
			statements++
		}
		worst.raise(command(first, l))
		inBody = inBody || opensBody(first, l)
		worst.raise(clauses(first, &l))
	}
	if l.err == nil && inBody {
		return worst, statements, errors.New("the SQL has a trigger or routine with no END")
	}
	return worst, statements, l.err
}

// opensBody reports whether the statement goes on past its first semicolon, up to a lone END.
func opensBody(first token, l lexer) bool {
	if !first.is("CREATE") {
		return false
	}
	object := l.next()
	for object.isAny("OR", "REPLACE", "TEMP", "TEMPORARY") {
		object = l.next()
	}
	if l.dialect == SQLite {
		return object.is("TRIGGER")
	}
	if !object.isAny("FUNCTION", "PROCEDURE") {
		return false
	}
	depth := 0
	for t := l.next(); !t.endsStatement(); t = l.next() {
		switch {
		case t.text == "(":
			depth++
		case t.text == ")":
			depth--
		case depth == 0 && t.is("BEGIN") && l.peek().is("ATOMIC"):
			l.next()
			return !l.next().is("END")
		}
	}
	return false
}
