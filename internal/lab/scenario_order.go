package lab

import (
	"context"
	"database/sql"
	"fmt"

	"golang.org/x/sync/errgroup"
)

const (
	orderKeys  = 36
	disordered = "operations out of order"
)

func orderedKills(s *stage) {
	_, err := s.db.SQL.ExecContext(s.ctx, s.db.expand("CREATE TABLE {turns} (account text PRIMARY KEY, taken bigint NOT NULL)"))
	s.must(err)
	s.killUnder(load{
		statements: []string{
			"INSERT INTO {turns} AS t (account, taken) VALUES (@account, 1) ON CONFLICT (account) DO UPDATE SET taken = t.taken + 1",
			"INSERT INTO {effects} (op, amount, account, turn) VALUES (@op, @amount, @account, (SELECT taken FROM {turns} WHERE account = @account))",
		},
		batch:   s.traffic.orderedBatch,
		burst:   s.orderedBurst,
		backlog: "SELECT count(*) FROM {jobs} WHERE status <> 'completed'",
		// The active consumer is the one that subscribed first, so taking turns kills it each time.
		victim: func(trial int) int { return (trial - 1) % 2 },
	})
	s.judgeOrder()
}

func account(i int) string { return fmt.Sprint("account-", i+1) }

// orderedBatch issues this many operations on random accounts, and after every twentieth repeats a
// recent one.
func (t *traffic) orderedBatch(size int) (ops []op) {
	for i := 1; i <= size; i++ {
		t.issue()
		o := &t.issued[len(t.issued)-1]
		o.Account = account(t.rand.IntN(orderKeys))
		if ops = append(ops, *o); i%20 == 0 {
			ops = append(ops, t.repeat())
		}
	}
	return ops
}

// orderedBurst sends each account's operations one at a time, and always by the same way, since
// nothing orders a message against a submission.
func (s *stage) orderedBurst(ops []op) *flow {
	lanes := map[string][]op{}
	for _, o := range ops {
		lanes[o.Account] = append(lanes[o.Account], o)
	}
	return s.flow(func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for i := range orderKeys {
			send := s.traffic.submit
			if s.queues != nil && i%2 == 1 {
				send = func(ctx context.Context, o op) error { return s.traffic.publish(ctx, o) }
			}
			group.Go(func() error {
				for _, o := range lanes[account(i)] {
					if err := send(ctx, o); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return group.Wait()
	})
}

func (s *stage) judgeOrder() {
	turns := map[string]int{}
	s.retry(func(ctx context.Context) error {
		return s.db.each(ctx, "SELECT op, turn FROM {effects}", func(rows *sql.Rows) error {
			var key string
			var turn int
			err := rows.Scan(&key, &turn)
			turns[key] = turn
			return err
		})
	})
	wrong := outOfTurn(s.traffic.issued, turns)
	s.none(disordered, wrong)
	s.Count(disordered, len(wrong))
}

// outOfTurn wants an account's nth operation to have had turn n.
func outOfTurn(issued []op, turns map[string]int) (wrong []string) {
	places := map[string]int{}
	for _, o := range issued {
		places[o.Account]++
		if got, want := turns[o.Op], places[o.Account]; got != want {
			wrong = append(wrong, fmt.Sprintf("%s had turn %d of %s instead of %d", o.Op, got, o.Account, want))
		}
	}
	return wrong
}
