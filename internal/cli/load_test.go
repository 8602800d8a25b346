package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

func TestHowAFileIsSavedChangesNoLine(t *testing.T) {
	const limit = 10
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOf(rapid.SampledFrom([]int{0, 1, limit, limit + 1, 4096 + limit, 20000})).Draw(t, "sizes")
		var lines, want, got []string
		for i, size := range sizes {
			if lines = append(lines, strings.Repeat("x", size)); size > limit {
				want = append(want, fmt.Sprint(i+1, " "))
			} else if size > 0 {
				want = append(want, fmt.Sprint(i+1, " ", lines[i]))
			}
		}
		end := rapid.SampledFrom([]string{"\n", "\r\n", " \t\n"}).Draw(t, "end")
		file := strings.Join(lines, end) + rapid.SampledFrom([]string{"", end, end + end}).Draw(t, "tail")
		switch rapid.IntRange(0, 2).Draw(t, "encoding") {
		case 1:
			file = "\uFEFF" + file
		case 2:
			file, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
		}
		for line, err := range readLines(strings.NewReader(file), limit) {
			if got = append(got, fmt.Sprint(line.number, " ", string(line.text))); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func submitFrom(ctx context.Context, cfg *config.Config, in io.Reader) (string, error) {
	attached, err := service.Attach(ctx, cfg)
	if err != nil {
		return "", err
	}
	defer attached.Close()
	var out strings.Builder
	s := &Session{Terminal: NewTerminal(in, &out, nil, false), Service: attached, Config: cfg}
	err = s.SubmitLines(ctx, Load{File: "-", KeyField: "id", Job: onceward.Submission{Type: "credit"}})
	_ = s.Out.Flush()
	return out.String(), err
}

func TestALoadThatStoppedCanBeRunAgain(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		cfg, err := config.Load(config.Flags{File: servetest.File(t, `handlers.credit.sql.run = "SELECT 1"`), Database: string(db)})
		if err == nil {
			err = service.Migrate(t.Context(), cfg)
		}
		attached, notAttached := service.Attach(t.Context(), cfg)
		if err = errors.Join(err, notAttached); err != nil {
			t.Fatal(err)
		}
		defer attached.Close()
		const one, two, three = `{"id":1}` + "\n", `{"id":2}` + "\n", `{"id":3}` + "\n"

		// A line from a pipe that stays open is stored at once, and an interrupt does not wait for the next.
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		pipe, producer := io.Pipe()
		defer producer.Close()
		ended := make(chan error, 1)
		go func() {
			_, err := submitFrom(ctx, cfg, io.MultiReader(strings.NewReader(one), pipe))
			ended <- err
		}()
		testenv.Eventually(t, "the first line", func() bool {
			page, _ := attached.App.List(ctx, onceward.Filter{})
			return len(page.Jobs) == 1
		})
		if interrupt(); ExitCode(<-ended) != exitInterrupted {
			t.Error("the interrupt was not reported")
		}

		// A line that a failing disk cuts short is neither stored nor called invalid.
		out, err := submitFrom(t.Context(), cfg, io.MultiReader(strings.NewReader(one+two+three[:4]), iotest.ErrReader(errors.New("bad sector"))))
		servetest.Contains(t, fmt.Sprint(out, err), "1 new, 1 repeated, 0 conflicting, 0 invalid", "stopped after line 2", "bad sector")

		out, err = submitFrom(t.Context(), cfg, strings.NewReader(one+two+three))
		servetest.Contains(t, fmt.Sprint(out, err), "1 new, 2 repeated, 0 conflicting, 0 invalid", "<nil>")
	})
}
