package engine

import (
	"encoding/json/v2"
	"errors"
	"time"
)

// notice tells a worker that a due row is there to claim. It carries no work, so losing or repeating
// one changes no outcome. Messages in flight depend on its JSON form.
type notice struct {
	ID      ID      `json:"job"`
	Attempt int64   `json:"attempt"`
	Due     Instant `json:"due"`
	Size    int64   `json:"size"`

	typ         string
	settler     Settler
	redelivered bool
}

const (
	maxRelayed = 1024
	// A relay that dies holds its rows for leaseTime. One that is only slow may send them twice.
	leaseTime    = 10 * time.Second
	publishLimit = 20 * time.Second
	// After a batch of busyBatch notifications or more, the next starts no sooner than busySpacing.
	busyBatch   = 16
	busySpacing = 40 * time.Millisecond
)

// noticeQueue is the queue that carries a job type's notifications.
func (e *Engine) noticeQueue(typ string) string { return "onceward." + e.installation + "." + typ }

// dispatcher returns the step that publishes a batch of due rows as notifications.
func (n *node) dispatcher() func() (bool, error) {
	var mark watermark
	return func() (bool, error) {
		var notices []notice
		var place, lined int64
		at := n.e.now()
		err := n.e.chore(n.hard, Write, Stmt{
			Op: OpLeaseNotices, Args: []any{mark.from(at), at, at.add(leaseTime), int64(maxRelayed)},
			Scan: func(r Row) error {
				var x notice
				err := r.Scan(&x.ID, &x.typ, &x.Attempt, &x.Due, &x.Size, &place)
				notices, lined = append(notices, x), max(lined, place)
				return err
			},
		})
		if err != nil || notices == nil {
			return false, err
		}
		if len(notices) < maxRelayed {
			mark.advance(at, at)
		}
		marks, err := n.publishNotices(notices)
		// Under load, larger batches save work at every later step. But the jobs behind these in their
		// lines would not come in the meantime.
		if len(notices) >= busyBatch && len(notices) < maxRelayed/2 && lined == 0 {
			sleep(n.ctx, busySpacing-n.e.now().sub(at))
		}
		// After that pause most rows have been claimed, and need no mark.
		return len(notices) == maxRelayed, errors.Join(err, n.e.chore(n.hard, Write, marks...))
	}
}

// publishNotices returns the statements that record what was sent.
func (n *node) publishNotices(notices []notice) (marks []Stmt, failure error) {
	results := n.publish(column(notices, func(x notice) Event {
		body, _ := json.Marshal(&x) // numbers and an id always encode
		return Event{RoutingKey: n.e.noticeQueue(x.typ), Body: body, ContentType: "application/json"}
	}))
	var sent, unsent []notice
	for i, err := range results {
		// With no queue there is no worker for the type yet, and the first one will sweep.
		if err == nil || errors.Is(err, ErrUnroutable) || errors.Is(err, ErrRefused) {
			sent = append(sent, notices[i])
		} else {
			unsent, failure = append(unsent, notices[i]), err
		}
	}
	if sent != nil && n.e.rig.Probe != nil {
		n.e.probe(Announced, column(sent, func(x notice) *job { return &job{id: x.ID} })...)
	}
	return append(announce(sent, 0), announce(unsent, n.e.now())...), failure
}

func announce(notices []notice, next Instant) []Stmt {
	if len(notices) == 0 {
		return nil
	}
	ids, _, times := noticeColumns(notices)
	return []Stmt{{Op: OpAnnounce, Args: []any{ids, times, next}}}
}

func noticeColumns(notices []notice) (ids []ID, attempts []int64, times []Instant) {
	return column(notices, func(x notice) ID { return x.ID }),
		column(notices, func(x notice) int64 { return x.Attempt }),
		column(notices, func(x notice) Instant { return x.Due })
}

// listen receives the worker's notifications.
func (w *worker) listen() {
	n := w.n
	n.e.Broker.Consume(n.ctx, Subscription{
		Queue: n.e.noticeQueue(w.kind.Name), Ready: n.health.await,
		Live: func(up bool) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.subscribed && !up {
				w.cutOff = true
			} else if up && w.cutOff {
				w.cutOff, w.rejoined = false, time.Now()
			}
			w.subscribed = up
		},
		Deliver: func(d Delivery) {
			x := notice{settler: d.Settler, redelivered: d.Redelivered}
			if err := json.Unmarshal(d.Message.Body, &x); err != nil || x.Due <= 0 || x.Due.Time().After(latest) {
				n.e.Logger.Warn("dropping a message that is not a notification", "queue", d.Message.Queue)
				d.Settler.Ack()
				return
			}
			if w.kind.limited() {
				d.Settler.Ack() // only a sweep keeps to the limits
				w.sweepSoon(0)
				return
			}
			if n.e.rig.Probe != nil {
				n.e.probe(Delivered, &job{id: x.ID, redelivered: x.redelivered})
			}
			w.mu.Lock()
			w.notices = append(w.notices, x)
			w.mu.Unlock()
			if w.wake.send(); n.ctx.Err() != nil {
				w.dropNotices()
			}
		},
	})
}

func (w *worker) dropNotices() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, x := range w.notices {
		x.settler.Abandon()
	}
	w.notices = nil
}

// takeNotices returns as many notifications as there is room for jobs.
func (w *worker) takeNotices(limit, budget int) []notice {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := 0
	for ; n < min(limit, len(w.notices)) && budget > 0; n++ {
		budget -= int(w.notices[n].Size)
	}
	taken := w.notices[:n:n]
	w.notices = w.notices[n:]
	return taken
}

// claimNoticed claims the jobs that notifications name. One whose row is finished, claimed or of
// another attempt is a duplicate. A redelivered one shows that its last receiver is gone, so that
// receiver's claim is taken over at once.
func (w *worker) claimNoticed(limit, budget int) error {
	notices := w.takeNotices(limit, budget)
	if len(notices) == 0 {
		return nil
	}
	paused := map[string]bool{}
	before := []Stmt{pausedTypes(paused)}
	if again := filter(notices, func(x notice) bool { return x.redelivered }); again != nil {
		ids, attempts, times := noticeColumns(again)
		before = append(before, Stmt{Op: OpReleaseNamed, Args: []any{w.blame(), int64(suspectAt), w.n.id, ids, attempts, times}})
	}
	jobs, err := w.claim(func(t *taking) error {
		ids, attempts, times := noticeColumns(notices)
		return w.n.e.transact(w.n.hard, &claimMode, append(before, t.stmt(OpClaimNamed, ids, attempts, times)), t.last)
	})
	if err != nil {
		w.keepNotices(notices)
		return err
	}

	claimed := make(map[ID]*job, len(jobs))
	for _, j := range jobs {
		claimed[j.id] = j
	}
	var spare []notice
	for _, x := range notices {
		switch j := claimed[x.ID]; {
		case j != nil && j.arrived == x.Due:
			if delete(claimed, x.ID); w.kind.long() {
				x.settler.Ack()
			} else {
				j.settler, j.redelivered = x.settler, x.redelivered
			}
		case paused[w.kind.Name]:
			x.settler.Ack() // a sweep will find the job once it is resumed
		default:
			spare = append(spare, x)
		}
	}
	w.launch(jobs)
	return w.absorb(spare)
}

// blame is the crashes that a redelivery stands for. If this worker has just lost the broker too, the
// last receiver is more likely cut off than dead.
func (w *worker) blame() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.rejoined) < leaseTime {
		return 0
	}
	return 1
}

func (w *worker) keepNotices(notices []notice) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notices = append(w.notices, notices...)
}

// absorb counts notifications as duplicates.
func (w *worker) absorb(notices []notice) error {
	tenants := map[ID]string{}
	ids, _, _ := noticeColumns(notices)
	if err := readBodies(w.n.hard, reader{w.n.e}, ids, func(b body) { tenants[b.id] = b.tenant }); err != nil {
		w.keepNotices(notices)
		return err
	}
	for _, x := range notices {
		if tenant, stored := tenants[x.ID]; stored {
			w.n.commits.add(&job{
				id: x.ID, tenant: tenant, typ: w.kind.Name, kind: w.kind,
				absorbed: true, settler: x.settler, redelivered: x.redelivered,
			})
		} else {
			x.settler.Ack()
		}
	}
	return nil
}
