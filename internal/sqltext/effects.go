package sqltext

// commands are the statements whose first word settles their effect.
var commands = [...]finding{
	{"BEGIN", control}, {"START", control}, {"COMMIT", control}, {"END", control}, {"ABORT", control},
	{"RESET", session}, {"DISCARD", session}, {"LISTEN", session}, {"UNLISTEN", session}, {"LOAD", session},
	{"DEALLOCATE", session}, {"ATTACH", session}, {"DETACH", session}, {"VACUUM", session},
	{"SAVEPOINT", liveOnly}, {"RELEASE", liveOnly},
	{"LOCK", local}, {"DECLARE", local}, {"DO", local},
}

// command judges a statement by its opening words. l stands after first.
func command(first token, l lexer) finding {
	// SQLite applies some pragmas while it compiles them, so even under EXPLAIN.
	for l.dialect == SQLite && first.isAny("EXPLAIN", "QUERY", "PLAN") {
		first = l.next()
	}
	switch {
	case first.is("SET"):
		return set(l)
	case first.is("PRAGMA"):
		return pragma(l)
	case first.is("ROLLBACK"):
		if l.peek().isAny("WORK", "TRANSACTION") {
			l.next()
		}
		if l.next().is("TO") {
			return finding{"ROLLBACK TO", liveOnly}
		}
		return finding{"ROLLBACK", control}
	case first.is("PREPARE"):
		if l.next().is("TRANSACTION") {
			return finding{"PREPARE TRANSACTION", control}
		}
		return finding{"PREPARE", session}
	}
	for i := range commands {
		if first.is(commands[i].what) {
			return commands[i]
		}
	}
	return finding{}
}

func set(l lexer) finding {
	scope, name := l.next(), l.next()
	switch {
	case name.text == ".": // SET local.x names a setting, not a scope
	case scope.is("TRANSACTION"), scope.isAny("LOCAL", "SESSION") && name.is("TRANSACTION") && l.peek().text != ".":
		return finding{"SET TRANSACTION", control}
	case scope.isAny("LOCAL", "CONSTRAINTS"):
		return finding{effect: local}
	}
	return finding{"SET without LOCAL", session}
}

func pragma(l lexer) finding {
	name, after := l.next().bare(), l.next()
	if after.text == "." {
		name, after = l.next().bare(), l.next()
	}
	inspects := name.isAny("table_info", "table_xinfo", "table_list", "index_info", "index_xinfo", "index_list",
		"foreign_key_list", "foreign_key_check", "integrity_check", "quick_check")
	acts := name.isAny("optimize", "wal_checkpoint", "incremental_vacuum", "shrink_memory")
	if inspects || (name.kind == word && after.endsStatement() && !acts) {
		return finding{"PRAGMA", liveOnly}
	}
	return finding{"a PRAGMA that does more than read", session}
}

// clauses judges what can stand anywhere in a statement, and leaves l after the statement's end.
func clauses(first token, l *lexer) (worst finding) {
	var (
		before, last = token{}, first
		depth        int
		setConfigs   []int // the depth outside each open call of set_config
	)
	for t := l.next(); !t.endsStatement(); before, last, t = last, t, l.next() {
		switch {
		case t.kind == word:
			worst.raise(keyword(first, before, last, t, depth))
		case t.text == ".":
			if schema := last.bare(); schema.is("pg_temp") || (schema.is("temp") && first.is("CREATE")) {
				worst.raise(finding{effect: local})
			}
		case t.text == "(" && l.dialect == Postgres:
			if last.bare().is("set_config") {
				setConfigs = append(setConfigs, depth)
			}
			worst.raise(advisoryLock(last.bare()))
			depth++
		case t.text == ")" && l.dialect == Postgres:
			depth--
			if n := len(setConfigs) - 1; n >= 0 && setConfigs[n] == depth {
				setConfigs = setConfigs[:n]
				worst.raise(setConfig(before.text == "," && last.is("true")))
			}
		}
	}
	return worst
}

func setConfig(endsWithTrue bool) finding {
	if endsWithTrue {
		return finding{effect: local}
	}
	return finding{"set_config without a literal true as its third argument", session}
}

func advisoryLock(function token) finding {
	switch {
	case len(function.text) < len("pg_advisory_lock"):
	case function.isAny("pg_advisory_xact_lock", "pg_advisory_xact_lock_shared",
		"pg_try_advisory_xact_lock", "pg_try_advisory_xact_lock_shared"):
		return finding{effect: local}
	case function.isAny("pg_advisory_lock", "pg_advisory_lock_shared", "pg_try_advisory_lock",
		"pg_try_advisory_lock_shared", "pg_advisory_unlock", "pg_advisory_unlock_shared", "pg_advisory_unlock_all"):
		return finding{"a session advisory lock (unlike pg_advisory_xact_lock)", session}
	}
	return finding{}
}

// keyword judges the word t, given the statement's first token and the two before t.
func keyword(first, before, last, t token, depth int) finding {
	switch {
	case t.is("TEMP"), t.is("TEMPORARY"):
		selectInto := last.is("INTO") && !before.isAny("INSERT", "MERGE", "REPLACE", "IGNORE")
		if selectInto || last.isAny("CREATE", "REPLACE", "GLOBAL", "LOCAL") {
			return finding{effect: local}
		}
	case t.is("ROLLBACK") && last.is("OR") && before.isAny("INSERT", "UPDATE"):
		return finding{"OR ROLLBACK", control}
	case t.is("HOLD") && last.is("WITH") && first.is("DECLARE"):
		return finding{"DECLARE WITH HOLD", session}
	case first.is("COPY") && depth == 0 && last.isAny("FROM", "TO") && t.isAny("STDIN", "STDOUT"):
		return finding{"COPY FROM STDIN or TO STDOUT", streams}
	}
	return finding{}
}
