package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// verify lets the survivor finish the work, stops it, and then reads the effects.
func (s *site) verify(ctx context.Context, v *verdict) error {
	began := time.Now()
	if err := insist(ctx, s.idle); err != nil {
		v.check(false, "the work was not finished: %v", err)
	} else {
		v.check(true, "%-14s in %.1f s", "drained", time.Since(began).Seconds())
	}
	stopping, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.survivor.Terminate(); err != nil {
		return err
	}
	code, err := s.survivor.Wait(stopping)
	v.check(err == nil && code == 0, "%-14s %s", "SIGTERM", s.survivor.Ending())

	applied, err := s.effects(ctx)
	if err != nil {
		return err
	}
	s.hooks.mu.Lock()
	defer s.hooks.mu.Unlock()
	applied["webhook"] = s.hooks.applied
	for _, stream := range s.streams {
		switch stream.kind {
		case "failing":
			v.check(len(applied["failing"]) == 0, "%-14s %6d effects", "failing", len(applied["failing"]))
			v.judgeEffects("compensated", stream.accepted, applied["compensated"])
			continue
		case "http":
			v.judgeEffects("event", stream.accepted, applied["event"])
		case "ordered":
			v.judgeOrder(applied["ordered"])
		}
		v.judgeEffects(stream.kind, stream.accepted, applied[stream.kind])
	}
	return s.verifyRecords(ctx, v)
}

// idle looks twice, since work that moves between the queues and the tables can dodge one look.
func (s *site) idle(ctx context.Context) error {
	if err := errors.Join(s.empty(ctx), pause(ctx, time.Second)); err != nil {
		return err
	}
	return s.empty(ctx)
}

func (s *site) empty(ctx context.Context) error {
	for _, queue := range []string{s.Name + ".messages", s.Name + ".events"} {
		err := s.producer.with(queue, func(channel *amqp.Channel) error {
			state, err := channel.QueueDeclarePassive(queue, true, false, false, false, nil)
			if err == nil && (state.Messages > 0 || state.Consumers == 0) {
				err = fmt.Errorf("%s has %d messages and %d consumers", queue, state.Messages, state.Consumers)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	left, err := s.count(ctx, `SELECT (SELECT count(*) FROM {}intake) + (SELECT count(*) FROM {}outbox)
		+ (SELECT count(*) FROM {}jobs WHERE status IN ('pending', 'retrying') AND key <> 'never due')`)
	if err == nil && left > 0 {
		err = fmt.Errorf("%d jobs, submissions and events are left", left)
	}
	return err
}

// verifyRecords shows that retries and retention were at work, and that nothing else failed.
func (s *site) verifyRecords(ctx context.Context, v *verdict) error {
	type expectation struct {
		what, where string
		some        bool // or else none
	}
	expectations := []expectation{
		{"stray failures", "status = 'failed' AND type <> 'failing'", false},
		{"retried jobs", "type = 'retried' AND attempts > 1", true},
		{"duplicates", "type = 'message' AND duplicates > 0", true},
	}
	// The first jobs have outlived every retention period by then.
	if s.soak.duration >= 3*time.Minute {
		expectations = append(expectations,
			expectation{"payloads gone", "type = 'http' AND payload IS NULL", true},
			expectation{"overdue keys", "type = 'expiring' AND key = '0'", false})
	} else {
		v.note("        the run is too short to judge retention")
	}
	for _, c := range expectations {
		n, err := s.count(ctx, "SELECT count(*) FROM {}jobs WHERE "+c.where)
		if err != nil {
			return err
		}
		v.check((n > 0) == c.some, "%-14s %6d", c.what, n)
	}
	return nil
}

// count runs a query in which {} stands for the prefix of Onceward's tables.
func (s *site) count(ctx context.Context, query string) (n int, err error) {
	err = s.db.QueryRowContext(ctx, strings.ReplaceAll(query, "{}", s.prefix)).Scan(&n)
	return n, err
}

// effects lists the operations of each kind in the order in which they were applied.
func (s *site) effects(ctx context.Context) (map[string][]int, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT kind, op FROM effects ORDER BY seq")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	applied := map[string][]int{}
	for rows.Next() {
		var kind string
		var op int
		if err := rows.Scan(&kind, &op); err != nil {
			return nil, err
		}
		applied[kind] = append(applied[kind], op)
	}
	return applied, rows.Err()
}
