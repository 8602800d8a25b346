package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
)

// These bound what has been read and not yet stored.
const (
	batchLines = 4000
	heldBytes  = 16 << 20
)

// Load says how the lines of a JSON Lines file become jobs.
type Load struct {
	File string
	// Job has what the jobs share.
	Job onceward.Submission
	// Each field is a top-level name or a JSON Pointer. Only KeyField is required.
	KeyField, OrderKeyField, TenantField string
	// Verbose reports new and repeated lines too.
	Verbose bool
}

// entry is a line on its way to the database.
type entry struct {
	number int
	job    onceward.Submission
	// invalid is why the line makes no job.
	invalid error
}

// loader reads on one goroutine and submits on another, one batch at a time, so lines keep their order.
type loader struct {
	Load
	limit    int
	pointers []jsondoc.Pointer
	targets  []func(*onceward.Submission) *string

	entries chan entry
	room    *semaphore.Weighted
	// unread is why the file ended early. It is set before entries is closed.
	unread error
}

func newLoader(load Load, limit int) (*loader, error) {
	l := &loader{Load: load, limit: limit, entries: make(chan entry, batchLines), room: semaphore.NewWeighted(int64(max(heldBytes, limit)))}
	return l, errors.Join(
		l.take(load.KeyField, func(s *onceward.Submission) *string { return &s.Key }),
		l.take(load.OrderKeyField, func(s *onceward.Submission) *string { return &s.OrderKey }),
		l.take(load.TenantField, func(s *onceward.Submission) *string { return &s.Tenant }))
}

func (l *loader) take(field string, target func(*onceward.Submission) *string) (err error) {
	if field == "" {
		return nil
	}
	pointer := jsondoc.Member(field)
	if strings.HasPrefix(field, "/") {
		pointer, err = jsondoc.ParsePointer(field)
	}
	l.pointers, l.targets = append(l.pointers, pointer), append(l.targets, target)
	return err
}

func (l *loader) parse(text []byte) (job onceward.Submission, err error) {
	if text == nil {
		return job, tooLarge(l.limit)
	}
	values, err := jsondoc.Pick(text, l.pointers)
	if err != nil {
		return job, fmt.Errorf("each line must be one whole JSON value: %w", err)
	}
	job = l.Job
	job.Payload = text
	for i, value := range values {
		// An empty order key or tenant would quietly mean none.
		field, _ := jsondoc.Text(value)
		if field == "" || value.Kind() != '"' && value.Kind() != '0' {
			return onceward.Submission{}, fmt.Errorf("%s is missing, empty, or not a string or a number", l.pointers[i])
		}
		*l.targets[i](&job) = field
	}
	return job, nil
}

var (
	arrayOfObjects = regexp.MustCompile(`^\[\s*(\{|$)`)
	errArray       = errors.New(`the file is a JSON array, and not JSON Lines: "jq -c '.[]'" converts it`)
)

func (l *loader) read(ctx context.Context, r io.Reader) {
	defer close(l.entries)
	first := true
	for line, err := range readLines(r, l.limit) {
		if l.unread = err; err != nil {
			return
		}
		job, invalid := l.parse(line.text)
		// Of an array with an element on each line, the last alone would be stored.
		if first && invalid != nil && arrayOfObjects.Match(line.text) {
			l.unread = errArray
			return
		}
		first = false
		if l.unread = l.room.Acquire(ctx, int64(len(job.Payload))); l.unread != nil {
			return
		}
		select {
		case l.entries <- entry{line.number, job, invalid}:
		case <-ctx.Done():
			l.unread = ctx.Err()
			return
		}
	}
}

// next waits for one line and takes those that are ready with it, so a slow pipe's lines do not linger.
func (l *loader) next(ctx context.Context) ([]entry, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case first, open := <-l.entries:
		if !open {
			return nil, l.unread
		}
		batch := []entry{first}
		for range len(l.entries) {
			batch = append(batch, <-l.entries)
		}
		return batch, nil
	}
}

// store submits a batch and reports its lines, up to the first whose fate is unknown.
func (l *loader) store(ctx context.Context, app *onceward.App, batch []entry, report *loadReport) error {
	var jobs []onceward.Submission
	for _, e := range batch {
		if e.invalid == nil {
			jobs = append(jobs, e.job)
		}
	}
	receipts, err := app.SubmitAll(ctx, jobs...)
	if len(receipts) < len(jobs) {
		return err
	}
	for _, e := range batch {
		receipt := onceward.Receipt{Err: e.invalid}
		if e.invalid == nil {
			if receipt, receipts = receipts[0], receipts[1:]; !settled(receipt.Err) {
				return receipt.Err
			}
		}
		if err := report.add(e.number, receipt); err != nil {
			return err
		}
		l.room.Release(int64(len(e.job.Payload)))
	}
	return nil
}

// settled reports an answer that submitting the line again would not change.
func settled(err error) bool {
	return err == nil || errors.Is(err, onceward.ErrInvalid) || ExitCode(err) == ExitRefused
}

type countingReader struct {
	io.Reader
	bytes atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

// SubmitLines stores a job for each line of a file.
func (s *Session) SubmitLines(ctx context.Context, load Load) error {
	l, err := newLoader(load, s.App.MaxPayload())
	if err = cmp.Or(err, s.admit(load.Job.Type)); err != nil {
		return err
	}
	file, size, err := s.open(load.File)
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	in := &countingReader{Reader: file}
	go l.read(ctx, in)

	bar := s.progress("Submitting", size, progressbar.OptionShowBytes(true))
	report := newLoadReport(s.Terminal, bar, load.Verbose)
	for err == nil {
		var batch []entry
		if batch, err = l.next(ctx); batch == nil {
			break
		}
		err = cmp.Or(l.store(ctx, s.App, batch, report), s.Out.Flush())
		bar.reach(int(in.bytes.Load()))
	}
	bar.clear()
	return report.finish(err)
}
