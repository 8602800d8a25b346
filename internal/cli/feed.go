package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward"
)

// These bound what has been read and not yet stored.
const (
	batchEntries = 4000
	heldBytes    = 16 << 20
)

// entry is a job or a key on its way to the database.
type entry[T any] struct {
	// number is its line in a file or its row in a result, from 1.
	number int
	value  T
	// invalid is why it is not to be stored.
	invalid error
}

// feed stores an input of any size, one batch at a time, so that its entries keep their order.
type feed[T any] struct {
	read   func(io.Reader) iter.Seq2[entry[T], error]
	size   func(T) int
	store  func(context.Context, []T) ([]onceward.Receipt, error)
	report func(entry[T], onceward.Receipt) error
}

// run returns why the input was not stored to its end, if it was not.
func (f feed[T]) run(ctx context.Context, t *Terminal, input io.Reader, bar progress) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer bar.clear()
	in := &countingReader{Reader: input}
	entries, room := make(chan entry[T], batchEntries), semaphore.NewWeighted(heldBytes)
	var unread error
	// Nothing can interrupt a read from a pipe, so it has a goroutine to itself.
	go func() {
		defer close(entries)
		unread = f.fill(ctx, in, entries, room)
	}()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case first, open := <-entries:
			if !open {
				return unread
			}
			// Only what is ready goes with it, so a slow pipe's lines do not linger.
			batch, held := []entry[T]{first}, f.weight(first)
			for range len(entries) {
				e := <-entries
				batch, held = append(batch, e), held+f.weight(e)
			}
			if err := cmp.Or(f.settle(ctx, batch), t.Out.Flush()); err != nil {
				return err
			}
			room.Release(held)
			bar.reach(int(in.bytes.Load()))
		}
	}
}

// weight lets an entry that is over the bound pass alone.
func (f feed[T]) weight(e entry[T]) int64 { return int64(min(f.size(e.value), heldBytes)) }

func (f feed[T]) fill(ctx context.Context, in io.Reader, entries chan<- entry[T], room *semaphore.Weighted) error {
	for e, err := range f.read(in) {
		if err != nil {
			return err
		}
		if err := room.Acquire(ctx, f.weight(e)); err != nil {
			return err
		}
		select {
		case entries <- e:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// settle stores a batch and reports its entries, up to the first whose fate is unknown.
func (f feed[T]) settle(ctx context.Context, batch []entry[T]) error {
	var values []T
	for _, e := range batch {
		if e.invalid == nil {
			values = append(values, e.value)
		}
	}
	receipts, err := f.store(ctx, values)
	if len(receipts) < len(values) {
		return err
	}
	for _, e := range batch {
		receipt := onceward.Receipt{Err: e.invalid}
		if e.invalid == nil {
			if receipt, receipts = receipts[0], receipts[1:]; !settled(receipt.Err) {
				return receipt.Err
			}
		}
		if err := f.report(e, receipt); err != nil {
			return err
		}
	}
	return nil
}

// settled reports an answer that storing the entry again would not change.
func settled(err error) bool {
	return err == nil || errors.Is(err, onceward.ErrInvalid) || ExitCode(err) == exitRefused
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
