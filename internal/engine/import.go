package engine

import (
	"context"
	"fmt"
	"slices"
)

// Import records keys as completed jobs. They have no fingerprint, so any payload repeats them.
func (e *Engine) Import(ctx context.Context, typ, tenant string, keys []string) ([]Receipt, error) {
	if err := e.accepting(ctx); err != nil {
		return nil, err
	}
	k := e.kind(typ)
	if k == nil {
		return nil, e.unknown(typ)
	}
	// No later check can tell which name these ids came from.
	if err := e.persist(ctx, func() error { return e.recordNames(ctx, nil, column(k.names, e.kind)) }); err != nil {
		return nil, err
	}
	bare := &Kind{Name: k.Name, first: k.first} // it keeps no bodies
	receipts := make([]Receipt, 0, len(keys))
	for batch := range slices.Chunk(keys, maxPlainGroup) {
		var done []Receipt
		err := e.persist(ctx, func() (err error) {
			done, err = e.importBatch(ctx, bare, tenant, batch)
			return err
		})
		if err != nil {
			return nil, err
		}
		receipts = append(receipts, done...)
	}
	return receipts, nil
}

func (e *Engine) importBatch(ctx context.Context, k *Kind, tenant string, keys []string) ([]Receipt, error) {
	receipts, all := make([]Receipt, len(keys)), make([]*job, len(keys))
	for i, key := range keys {
		if all[i], receipts[i].Err = newJob(k, tenant, key, nil); all[i] != nil {
			all[i].fingerprint, all[i].next = nil, all[i].success()
		}
	}
	t := &txn{e: e, jobs: filter(all, func(j *job) bool { return j != nil }), mode: claimMode}
	if err := e.use(ctx, Write, func(ctx context.Context, conn Conn) error {
		t.db = conn
		return t.commit(ctx)
	}); err != nil {
		return nil, err
	}
	holders, err := e.records(ctx, column(filter(t.jobs, (*job).lostKey), jobID))
	unfinished := map[ID]Status{}
	for _, r := range holders {
		if r.Status != Completed {
			unfinished[r.ID] = r.Status
		}
	}
	for i, j := range all {
		if j == nil {
			continue
		}
		if receipts[i] = j.receipt(); unfinished[j.id] != "" {
			receipts[i].Err = fmt.Errorf("%w: job %s holds the key %q and is %s, so it could still be applied",
				ErrState, j.id, j.key, unfinished[j.id])
		}
	}
	return receipts, err
}
