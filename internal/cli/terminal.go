// Package cli does the work of the operator's commands, and writes it for people and for scripts.
package cli

import (
	"bufio"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/onceward/onceward/internal/view"
)

// Terminal is a command's streams. Answers go to Out; questions and progress go to Err.
type Terminal struct {
	In   io.Reader
	Out  *bufio.Writer
	Err  io.Writer
	JSON bool
	// width is that of the screen behind Out, or zero if there is none.
	width int
}

// NewTerminal returns a Terminal whose Out the caller must flush.
func NewTerminal(in io.Reader, out, errs io.Writer, asJSON bool) *Terminal {
	t := &Terminal{In: in, Out: bufio.NewWriter(out), Err: errs, JSON: asJSON}
	if file, ok := out.(*os.File); ok {
		t.width, _, _ = term.GetSize(int(file.Fd()))
	}
	return t
}

// Say writes a line for people. Its values may be anyone's text.
func (t *Terminal) Say(format string, values ...any) {
	_, _ = t.Out.WriteString(Clean(fmt.Sprintf(format, values...)) + "\n") // Out keeps its error for Flush
}

// Answer writes value as JSON if that was asked for, and otherwise calls forPeople.
func (t *Terminal) Answer(value any, forPeople func()) error {
	if !t.JSON {
		forPeople()
		return nil
	}
	text, err := encode(value)
	if err == nil {
		_, err = t.Out.WriteString(text + "\n")
	}
	return err
}

// encode writes JSON on one line. It also escapes the controls that JSON allows and terminals obey.
func encode(value any) (string, error) {
	text, err := view.Marshal(value)
	return escapeJSON(jsontext.Value(text)), err
}

func escapeJSON(text jsontext.Value) string {
	return respell(strings.TrimSpace(string(text)), func(char string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(char)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Consent is how a command that changes jobs may go ahead.
type Consent struct{ Yes, DryRun bool }

// confirm asks a question, and returns nil only for a yes.
func (t *Terminal) confirm(ctx context.Context, question string) error {
	if !isTerminal(t.In) {
		return fmt.Errorf("%s There is no terminal to ask at, so nothing was changed: add --yes", question)
	}
	if err := t.Out.Flush(); err != nil {
		return err
	}
	fmt.Fprint(t.Err, Clean(question), " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(t.In).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		fmt.Fprintln(t.Err)
	}
	return errors.New("nothing was changed")
}

// progress is a bar on a terminal, and nothing elsewhere. Failing to draw it is no reason to stop.
type progress struct{ bar *progressbar.ProgressBar }

// progress starts a bar. A total of -1 is unknown.
func (t *Terminal) progress(doing string, total int64, options ...progressbar.Option) progress {
	if !isTerminal(t.Err) || total == 0 {
		return progress{}
	}
	return progress{progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(t.Err), progressbar.OptionSetDescription(doing), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())...)}
}

func (p progress) reach(done int) {
	if p.bar != nil {
		_ = p.bar.Set(done)
	}
}

func (p progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
