package doctor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
)

type postgresServer struct{ conn *pgx.Conn }

func inspectPostgres(ctx context.Context, database config.Database) (inspector, error) {
	conn, err := service.Connect(ctx, database)
	return postgresServer{conn}, err
}

func (p postgresServer) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = p.conn.Close(ctx)
}

func (p postgresServer) prepare(ctx context.Context, sql string) error {
	_, err := p.conn.PgConn().Prepare(ctx, "", sql, nil)
	return err
}

// serverSettings are those on which it depends where a commit goes, and whether it survives.
type serverSettings struct {
	fsync, fullPageWrites, synchronousCommit, standbyNames string
	readOnly                                               bool
	// shadowed says that "$user" puts Onceward's schema on the search path.
	shadowed bool
	// A role without pg_monitor sees that there are standbys, but not whether they are synchronous.
	standbys, asynchronous, hidden int
}

const readSettings = `SELECT current_setting('fsync'), current_setting('full_page_writes'), current_setting('synchronous_commit'),
	current_setting('synchronous_standby_names'), current_setting('transaction_read_only') = 'on',
	current_user = $1 AND current_setting('search_path') LIKE '%$user%',
	count(*), count(*) FILTER (WHERE sync_state IN ('async', 'potential')), count(*) FILTER (WHERE sync_state IS NULL)
	FROM pg_catalog.pg_stat_replication`

func (p postgresServer) durability(ctx context.Context, e *exam) (bool, error) {
	var s serverSettings
	// Unprepared, so that a pooler's trouble with that is left to the store, whose error has the remedy.
	err := p.conn.QueryRow(ctx, readSettings, pgx.QueryExecModeExec, e.cfg.Namespace).Scan(&s.fsync, &s.fullPageWrites, &s.synchronousCommit,
		&s.standbyNames, &s.readOnly, &s.shadowed, &s.standbys, &s.asynchronous, &s.hidden)
	if err == nil {
		s.judge(e)
	}
	return true, err
}

func (s serverSettings) judge(e *exam) {
	const area = "durability"
	before := len(e.findings)
	if s.fsync != "on" {
		e.add(Problem, area, "Set fsync = on.", "fsync is off: a power cut can lose commits or corrupt the database.")
	}
	if s.fullPageWrites != "on" {
		e.add(Warning, area, "Set full_page_writes = on, unless the file system never tears a page, as with ZFS.",
			"full_page_writes is off: a power cut can corrupt the database.")
	}
	if s.synchronousCommit == "off" {
		e.add(Warning, area, "Set synchronous_commit = on for the roles that submit jobs or publish events in their own transactions.",
			"synchronous_commit is off. Onceward turns it on for its own commits, but a crash can lose the application's.")
	}
	if len(e.findings) == before {
		e.add(OK, area, "", "fsync and full_page_writes are on, and synchronous_commit is %s.", s.synchronousCommit)
	}
	if s.readOnly {
		e.add(Problem, "database", "Point serve at the primary, with a role that may write.", "This connection is read-only.")
	}
	if s.shadowed {
		e.add(Warning, "role", "Use a role of another name, or run: ALTER ROLE CURRENT_USER SET search_path = public",
			"The role is named as the schema %q, so a table that it creates goes there, and hides one of that name in public.", e.cfg.Namespace)
	}
	s.judgeStandbys(e)
}

func (s serverSettings) judgeStandbys(e *exam) {
	const area, loss = "standbys", "A failover to one can lose jobs that were acknowledged."
	switch {
	case s.standbys == 0 && s.standbyNames != "":
		e.add(Problem, area, "Start the standby, or empty synchronous_standby_names.", "Commits wait for a synchronous standby, and none is connected.")
	case s.standbys == 0:
		e.add(OK, area, "", "No standby is connected. Replication below PostgreSQL, as some hosts have, does not show here.")
	case s.standbyNames == "" || s.synchronousCommit == "local":
		e.add(Warning, area, "Name them in synchronous_standby_names and set synchronous_commit = on, or never fail over to them.",
			"Commits wait for none of the standbys (%d). %s", s.standbys, loss)
	case s.hidden > 0:
		e.add(Unseen, area, "Run doctor with a role that has pg_monitor.", "This role cannot see which of the standbys (%d) are synchronous.", s.standbys)
	case s.asynchronous > 0:
		e.add(Warning, area, "Fail over only to a synchronous standby.", "Of %d standbys, commits do not wait for %d. %s", s.standbys, s.asynchronous, loss)
	default:
		e.add(OK, area, "", "Every standby is synchronous, or a member of the quorum.")
	}
}
