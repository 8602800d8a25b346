package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"github.com/schollz/progressbar/v3"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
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

// loader makes jobs of lines.
type loader struct {
	Load
	limit    int
	pointers []jsondoc.Pointer
	targets  []func(*onceward.Submission) *string
}

func newLoader(load Load, limit int) (*loader, error) {
	l := &loader{Load: load, limit: limit}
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

func (l *loader) read(r io.Reader) iter.Seq2[entry[onceward.Submission], error] {
	return func(yield func(entry[onceward.Submission], error) bool) {
		first := true
		for line, err := range readLines(r, l.limit) {
			job, invalid := l.parse(line.text)
			// Of an array with an element on each line, the last alone would be stored.
			if first && invalid != nil && arrayOfObjects.Match(line.text) {
				err = errArray
			}
			if first = false; !yield(entry[onceward.Submission]{line.number, job, invalid}, err) || err != nil {
				return
			}
		}
	}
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
	bar := s.progress("Submitting", size, progressbar.OptionShowBytes(true))
	report := newLoadReport(s.Terminal, bar, load.Verbose)
	return report.finish(feed[onceward.Submission]{
		read: l.read,
		size: func(job onceward.Submission) int { return len(job.Payload) },
		store: func(ctx context.Context, jobs []onceward.Submission) ([]onceward.Receipt, error) {
			return s.App.SubmitAll(ctx, jobs...)
		},
		report: report.add,
	}.run(ctx, s.Terminal, file, bar))
}
