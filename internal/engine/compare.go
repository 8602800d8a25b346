package engine

import (
	"bytes"
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/jsondoc"
)

// standing is how a job relates to what is stored under its key.
type standing int

const (
	fresh standing = iota
	repeated
	conflicting
)

// compare sets each job's standing. The other statements share its round trip.
func compare(ctx context.Context, db Runner, jobs []*job, also ...Stmt) error {
	if len(jobs) == 0 {
		return nil
	}
	stored := map[ID][]byte{}
	_, err := db.Run(ctx, append(also, Stmt{Op: OpFingerprints, Args: []any{column(jobs, jobID)}, Scan: func(r Row) error {
		var id ID
		var fingerprint []byte
		err := r.Scan(&id, &fingerprint)
		stored[id] = fingerprint
		return err
	}}))
	if err != nil {
		return err
	}

	var differing []*job
	for _, j := range jobs {
		fingerprint, found := stored[j.id]
		switch {
		case !found:
			j.standing = fresh
		case len(fingerprint) == 0, j.fingerprint == nil: // an imported key
			j.standing = repeated
		// The stored fingerprint may be of the whole body, from a process with no Compare.
		case bytes.Equal(fingerprint, j.fingerprint), bytes.Equal(fingerprint, jsondoc.Fingerprint(j.payload, nil)):
			j.standing = repeated
		default:
			j.standing = conflicting
			differing = append(differing, j)
		}
	}
	return compareBodies(ctx, db, differing)
}

// compareBodies gives a second hearing where the stored payload is at hand, since Compare or the
// submitter's struct may have changed after its fingerprint was taken.
func compareBodies(ctx context.Context, db Runner, jobs []*job) error {
	byID := map[ID][]*job{}
	for _, j := range jobs {
		byID[j.id] = append(byID[j.id], j)
	}
	return readBodies(ctx, db, column(jobs, jobID), func(b body) {
		for _, j := range byID[b.id] {
			if len(b.payload) > 0 && j.matches(b.payload) {
				j.standing = repeated
			}
		}
	})
}

func (j *job) matches(stored []byte) bool {
	if j.reread != nil && Contain(func() (err error) { stored, err = j.reread(stored); return err }) != nil {
		return false
	}
	return bytes.Equal(jsondoc.Fingerprint(stored, j.kind.Compare), j.fingerprint)
}

func (j *job) conflict() error {
	return fmt.Errorf("%w: %s job %s holds the key %q with another payload", ErrConflict, j.kind.Name, j.id, j.key)
}

type body struct {
	id                      ID
	tenant, typ, key, cause string
	payload, extras         []byte
}

func readBodies(ctx context.Context, db Runner, ids []ID, each func(body)) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := db.Run(ctx, []Stmt{bodies(ids, each)})
	return err
}

func bodies(ids []ID, each func(body)) Stmt {
	var b body
	dest := []any{&b.id, &b.tenant, &b.typ, &b.key, &b.cause, &b.payload, &b.extras}
	return Stmt{Op: OpBodies, Args: []any{ids}, Scan: func(r Row) error {
		if err := r.Scan(dest...); err != nil {
			return err
		}
		each(b)
		return nil
	}}
}
