package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// maxPrepared bounds the statements of one connection, since a handler may build its SQL.
const maxPrepared = 512

// session is what one connection has prepared. It follows the pool's query mode: named statements by
// default, and otherwise nothing that outlives a round trip, as a pooler may require.
type session struct {
	pg      *pgconn.PgConn
	mode    pgx.QueryExecMode
	builder pgx.ExtendedQueryBuilder
	// known has a nil description for SQL that needs none.
	known map[string]*pgconn.StatementDescription
	// unwanted are statements to deallocate, which a failed transaction could not.
	unwanted []string
}

func (c *conn) session() *session {
	pg := c.pgx.PgConn()
	s, _ := pg.CustomData()["onceward"].(*session)
	if s == nil {
		s = &session{pg: pg, mode: c.pgx.Config().DefaultQueryExecMode, known: map[string]*pgconn.StatementDescription{}}
		pg.CustomData()["onceward"] = s
	}
	return s
}

func (s *session) knows(c commands) bool {
	return s.mode == pgx.QueryExecModeExec || s.mode == pgx.QueryExecModeSimpleProtocol ||
		s.has(c.main) && s.has(c.before) && s.has(c.after)
}

func (s *session) has(sql string) bool {
	if sql == "" {
		return true
	}
	_, ok := s.known[sql]
	return ok
}

// prepare makes sql known. Only a handler's SQL needs describing: the engine's says its own types.
func (s *session) prepare(ctx context.Context, sql string, describe bool) error {
	if s.has(sql) {
		return nil
	}
	name := ""
	if s.mode == pgx.QueryExecModeCacheStatement {
		sum := sha256.Sum256([]byte(sql))
		name = "onceward_" + hex.EncodeToString(sum[:16])
	}
	for ; len(s.unwanted) > 0; s.unwanted = s.unwanted[1:] {
		if err := s.pg.Deallocate(ctx, s.unwanted[0]); err != nil {
			return err
		}
	}
	var description *pgconn.StatementDescription
	if name != "" || describe {
		var err error
		if description, err = s.pg.Prepare(ctx, name, sql, nil); err != nil {
			return err
		}
	}
	for other := range s.known {
		if len(s.known) < maxPrepared {
			break
		}
		s.forget(other)
	}
	s.known[sql] = description
	return nil
}

func (s *session) forget(sql string) {
	if d := s.known[sql]; d != nil && d.Name != "" {
		s.unwanted = append(s.unwanted, d.Name)
	}
	delete(s.known, sql)
}
