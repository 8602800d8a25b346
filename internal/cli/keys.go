package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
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

// foundKey is a key on its way to the database.
type foundKey struct {
	// number is its line in a file or its row in a result, from 1.
	number int
	text   string
	// invalid is why the text cannot be trusted to be the key.
	invalid error
}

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
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	source := &countingReader{Reader: file}
	batches := make(chan keyBatch)
	go batchKeys(ctx, read(source), batches)

	bar := s.progress("Importing", size, progressbar.OptionShowBytes(true))
	report := newKeyReport(s.Terminal, bar, unit)
	for last := false; err == nil && !last; {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case batch := <-batches:
			err, last = cmp.Or(s.storeKeys(ctx, in, batch.keys, report), s.Out.Flush(), batch.unread), batch.last
			bar.reach(int(source.bytes.Load()))
		}
	}
	bar.clear()
	return report.finish(err)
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
	if s.Config.Handler(in.Type) != nil {
		return s.admit(in.Type)
	}
	// A Go program's type. If that has been renamed, the database knows.
	onceward.Declare[[]byte](s.App, in.Type, onceward.Unrelated())
	return s.App.Check()
}

func (s *Session) openKeyFile(_ context.Context, in Import) (io.ReadCloser, int64, error) {
	return s.open(in.File)
}

type keyBatch struct {
	keys []foundKey
	last bool
	// unread is why the last batch came before the input's end, if it did.
	unread error
}

// batchKeys has a goroutine to itself, since nothing can interrupt a read from a pipe.
func batchKeys(ctx context.Context, keys iter.Seq2[foundKey, error], batches chan<- keyBatch) {
	var batch keyBatch
	var size int
	send := func() bool {
		select {
		case batches <- batch:
			batch, size = keyBatch{}, 0
			return true
		case <-ctx.Done():
			return false
		}
	}
	for key, err := range keys {
		if batch.unread = err; err != nil {
			break
		}
		batch.keys, size = append(batch.keys, key), size+len(key.text)
		if (len(batch.keys) == batchLines || size >= heldBytes) && !send() {
			return
		}
	}
	batch.last = true
	send()
}

// storeKeys imports a batch and reports its keys, up to the first whose fate is unknown.
func (s *Session) storeKeys(ctx context.Context, in Import, batch []foundKey, report *keyReport) error {
	var keys []string
	for _, key := range batch {
		if key.invalid == nil {
			keys = append(keys, key.text)
		}
	}
	receipts, err := s.App.ImportKeys(ctx, in.Type, in.Tenant, keys)
	if len(receipts) < len(keys) {
		return err
	}
	for _, key := range batch {
		receipt := onceward.Receipt{Err: key.invalid}
		if key.invalid == nil {
			if receipt, receipts = receipts[0], receipts[1:]; !settled(receipt.Err) {
				return receipt.Err
			}
		}
		if err := report.add(key, receipt); err != nil {
			return err
		}
	}
	return nil
}
