package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
	"github.com/onceward/onceward/internal/view"
)

// admit readies the App for a type's submissions. Only the config says how to check and compare them.
func (s *Session) admit(typ string) error {
	if s.Config.Handler(typ) == nil {
		return fmt.Errorf("%w %q: the config has handlers for %q", onceward.ErrUnknownType, typ, s.Config.Types())
	}
	return s.Admit(s.Config, typ)
}

// open opens a file, or standard input for "-". The size is -1 if it is unknown.
func (s *Session) open(name string) (_ io.ReadCloser, size int64, _ error) {
	if name == "-" {
		return io.NopCloser(s.In), -1, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, 0, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file, info.Size(), nil
	}
	return file, -1, nil
}

func (s *Session) readPayload(name string) ([]byte, error) {
	file, _, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	payload, err := io.ReadAll(io.LimitReader(asText(file), int64(s.App.MaxPayload())+1))
	if len(payload) > s.App.MaxPayload() {
		return nil, tooLarge(s.App.MaxPayload())
	}
	return payload, err
}

func tooLarge(limit int) error {
	return fmt.Errorf("%w: the limit is %s (max_payload)", onceward.ErrTooLarge, Count(limit, "byte"))
}

func checkJSON(payload []byte) error {
	if err := jsondoc.Check(payload); err != nil {
		return fmt.Errorf("%w: it is not JSON: %w", onceward.ErrRejected, err)
	}
	return nil
}

// Submit stores one job, whose payload is in a file if one is named. It then waits up to wait for its end.
func (s *Session) Submit(ctx context.Context, job onceward.Submission, file string, wait time.Duration) error {
	err := s.admit(job.Type)
	if err == nil && file != "" {
		job.Payload, err = s.readPayload(file)
	}
	if err != nil {
		return err
	}
	if err := checkJSON(job.Payload); err != nil {
		return err
	}
	receipt, err := s.App.Submit(ctx, job)
	if err != nil {
		return err
	}
	if wait > 0 {
		limited, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		_, _ = s.App.Wait(limited, receipt.ID) // however it ends, the job is read below
	}
	stored, err := s.App.Get(ctx, receipt.ID)
	if err != nil {
		return fmt.Errorf("the job %s is stored, but could not be read: %w", receipt.ID, err)
	}
	err = s.Answer(map[string]any{"new": receipt.New, "job": view.Job(stored)}, func() {
		if receipt.New {
			s.Say("Stored a new job.")
		} else {
			s.Say("The job was there already, with the same payload.")
		}
		s.printJobs([]*onceward.Record{stored})
	})
	switch {
	case err != nil, wait <= 0, stored.Status == onceward.Completed:
		return err
	case stored.Status.Ended():
		return ErrUnwell
	}
	return fmt.Errorf("%w, after %s: it stays stored, and %s shows whether a worker is running", errStillOpen, period(wait), s.suggest("status"))
}
