package conformance_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

// modelJob is all that there is to know about a job whose first failing attempts fail.
type modelJob struct {
	status            onceward.Status
	failing, attempts int
}

const modelBudget = 2

func (m *modelJob) run() {
	m.status = onceward.Failed
	for range modelBudget {
		if m.attempts++; m.attempts > m.failing {
			m.status = onceward.Completed
			return
		}
	}
}

// Each client works on keys of its own, so its model is exact while its jobs share groups with the
// others'. The payload is the number of attempts that fail.
func TestRandomOperationsMatchAModel(t *testing.T) {
	const clients, steps = 6, 25
	each(t, func(w *world) {
		var apps [2]*process
		var types [2]jobType
		for i := range apps {
			apps[i] = w.open()
			types[i] = apps[i].handle("credit", then(func(ctx context.Context, j *job) (err error) {
				way := (int(j.ID[0]) + j.Attempt) % 3
				if way == 0 {
					_, err = apps[i].live(ctx)
				}
				switch {
				case j.Attempt > j.Payload.Amount:
					return err
				case way == 1:
					return errDeclined
				}
				j.Queue("UPDATE accounts SET balance = -1 WHERE id = 1")
				return err
			}), onceward.MaxAttempts(modelBudget))
			apps[i].start()
		}
		models := make([]map[string]*modelJob, clients)
		race(clients, func(client int) {
			random := rand.New(rand.NewPCG(1, uint64(client)))
			models[client] = map[string]*modelJob{}
			for range steps {
				side := random.IntN(2)
				w.step(apps[side], types[side], random, models[client], fmt.Sprint(client, "-", random.IntN(5)))
			}
		})
		var completed []string
		for _, model := range models {
			for key, m := range model {
				if m.status == onceward.Completed {
					completed = append(completed, key)
				}
			}
		}
		w.wantEffects(completed...)
	})
}

// step does one random thing to a key, and compares the answer and the job with the model's.
func (w *world) step(p *process, credits jobType, random *rand.Rand, model map[string]*modelJob, key string) {
	id, m := credits.ID("", key), model[key]
	var err, want error
	switch action := random.IntN(4); {
	case action < 2:
		it, parked := item{Key: key, Payload: credit{random.IntN(4)}}, random.IntN(3) == 0
		if parked {
			it.RunAt = time.Now().Add(time.Hour)
		}
		_, err = credits.SubmitAll(w.ctx, it, it)
		if m == nil {
			m = &modelJob{status: onceward.Pending, failing: it.Payload.Amount}
			if model[key] = m; !parked {
				m.run()
			}
		} else if m.failing != it.Payload.Amount {
			want = onceward.ErrConflict
		}
	case m == nil:
		_, err = p.Retry(w.ctx, id)
		w.wantError(err, onceward.ErrNotFound)
		return
	case action == 2:
		if _, err = p.Retry(w.ctx, id); m.status == onceward.Failed || m.status == onceward.Cancelled {
			m.run()
		} else {
			want = onceward.ErrState
		}
	default:
		if _, err = p.Cancel(w.ctx, id); m.status == onceward.Failed || m.status == onceward.Pending {
			m.status = onceward.Cancelled
		} else {
			want = onceward.ErrState
		}
	}
	w.wantError(err, want)
	read := p.Get
	if m.status.Ended() {
		read = p.Wait
	}
	r, err := read(w.ctx, id)
	if w.wantError(err, nil); r != nil {
		w.equal("job "+key, modelJob{r.Status, m.failing, r.Attempts}, *m)
	}
}
