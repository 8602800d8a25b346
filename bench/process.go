package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// A process is a contender's, as the harness sees it.
type process struct {
	cmd *exec.Cmd
	// input and output are a child's pipes. `onceward serve` has none.
	input  io.Writer
	output *json.Decoder
	// ask tells the process to end.
	ask   func() error
	asked atomic.Bool
	ended chan struct{}
	err   error
}

// launch starts p. If it ends before it is asked to, the trial fails with the end of its log.
func (t *trial) launch(p *process) error {
	log, err := os.CreateTemp(t.dir, "log-")
	if err != nil {
		return err
	}
	defer log.Close()
	p.cmd.Stderr, p.ended = log, make(chan struct{})
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func() {
		defer close(p.ended)
		if err := p.cmd.Wait(); err != nil || !p.asked.Load() {
			text, _ := os.ReadFile(log.Name()) // the exit status is the error that matters
			p.err = fmt.Errorf("the process ended with %v: %s", p.cmd.ProcessState, text[max(0, len(text)-2000):])
			t.abort(p.err)
		}
	}()
	t.processes = append(t.processes, p)
	t.later(func() error {
		_ = p.cmd.Process.Kill() // it has usually ended
		<-p.ended
		return nil
	})
	return nil
}

func (p *process) stop(ctx context.Context) error {
	p.asked.Store(true)
	if err := p.ask(); err != nil {
		return err
	}
	select {
	case <-p.ended:
		return p.err
	case <-ctx.Done():
		return fmt.Errorf("stopping: %w", context.Cause(ctx))
	}
}

// spawnChild starts this binary as the contender, and returns when that is ready to work.
func (t *trial) spawnChild(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	s := t.spec
	if dir := t.bench.profiles; dir != "" && t.contender.ours {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		name := strings.ReplaceAll(t.Row, "/", "-") + time.Now().Format("-150405.000.prof")
		s.Profile = filepath.Join(dir, name)
	}
	p := &process{cmd: exec.CommandContext(ctx, self, "child")}
	input, err := p.cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	p.input, p.output, p.ask = input, json.NewDecoder(output), input.Close
	if err := t.launch(p); err != nil {
		return err
	}
	if err := json.NewEncoder(input).Encode(s); err != nil {
		return err
	}
	_, err = p.receive()
	return err
}

// receive waits for the child's next report. The first is empty, and says that it is ready.
func (p *process) receive() (s sample, err error) {
	if err := p.output.Decode(&s); err != nil {
		_ = p.cmd.Process.Kill() // it has usually ended
		<-p.ended
		return nil, p.err
	}
	return s, nil
}
