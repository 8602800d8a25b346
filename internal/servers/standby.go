package servers

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

// StartStandby starts a copy of p and returns once it is p's synchronous standby. From then on p's
// commits wait for the standby, also while that is down. Close the two separately.
func (p *Postgres) StartStandby(ctx context.Context) (*Postgres, error) {
	standby := &Postgres{install: p.install, options: p.options, password: p.password}
	err := standby.create(ctx, func(ctx context.Context) error {
		_, err := standby.box.run(ctx, []string{"PGPASSWORD=" + p.password}, p.install.program("pg_basebackup"),
			"--host", loopback, "--port", strconv.Itoa(p.port), "--username", username,
			"--pgdata", standby.DataDir(), "--checkpoint", "fast", "--write-recovery-conf", "--no-sync")
		return err
	})
	if err != nil {
		return nil, err
	}
	// Set after the copy is taken, so that the promoted standby does not wait for one of its own.
	err = p.expect(ctx, "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	if err == nil {
		err = poll(ctx, func(ctx context.Context) error {
			return p.expect(ctx, "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')")
		})
	}
	if err == nil {
		// Commits begin to wait only when the checkpointer has read the setting, which it does
		// before it starts a checkpoint.
		err = p.expect(ctx, "CHECKPOINT", "SELECT true")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make the standby synchronous: %w", err), standby.Close())
	}
	return standby, nil
}

// Promote makes a standby a primary, and returns once it accepts writes.
func (p *Postgres) Promote(ctx context.Context) error {
	if err := p.expect(ctx, "SELECT pg_promote()"); err != nil {
		return fmt.Errorf("promote: %w", err)
	}
	return nil
}
