package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/schollz/progressbar/v3"

	"github.com/onceward/onceward"
)

// Import says whose keys to record, and where they are: in a File, or in the rows of SQL.
type Import struct {
	Type, Tenant string
	File, SQL    string
	// Column names a column of the file's header. Without it the file has one column and no header.
	Column string
	// Force accepts a type that nothing knows.
	Force bool
}

type foundKey = entry[string]

// errPadded is far more often an export's doing than the key's. Trimming it would be a guess too.
var errPadded = errors.New("it has white space around it")

func padded(key string) bool { return key != strings.TrimSpace(key) }

// ImportKeys records keys as those of completed jobs.
func (s *Session) ImportKeys(ctx context.Context, in Import) error {
	if err := s.admitKeys(ctx, in); err != nil {
		return err
	}
	open, read, unit := s.openKeyFile, in.readFile, "line"
	if in.SQL != "" {
		open, read, unit = s.spoolKeys, readSpool, "row"
	}
	file, size, err := open(ctx, in)
	if err != nil {
		return err
	}
	defer file.Close()
	bar := s.progress("Importing", size, progressbar.OptionShowBytes(true))
	report := newKeyReport(s.Terminal, bar, unit)
	return report.finish(feed[string]{
		read: read,
		size: func(key string) int { return len(key) },
		store: func(ctx context.Context, keys []string) ([]onceward.Receipt, error) {
			return s.App.ImportKeys(ctx, in.Type, in.Tenant, keys)
		},
		report: report.add,
	}.run(ctx, s.Terminal, file, bar))
}

// admitKeys readies the App for the type. Keys under a misspelt one would protect nothing.
func (s *Session) admitKeys(ctx context.Context, in Import) error {
	if !in.Force {
		if err := s.checkType(ctx, in.Type); errors.Is(err, onceward.ErrUnknownType) {
			return fmt.Errorf("%w; add --force if it is yet to come", err)
		} else if err != nil {
			return err
		}
	}
	if err := s.Admit(s.Config, in.Type); err != nil || s.Config.Handler(in.Type) != nil {
		return err
	}
	// A Go program's type. If that has been renamed, the database knows.
	onceward.Declare[[]byte](s.App, in.Type)
	return s.App.Check()
}

func (s *Session) openKeyFile(_ context.Context, in Import) (io.ReadCloser, int64, error) {
	return s.open(in.File)
}
