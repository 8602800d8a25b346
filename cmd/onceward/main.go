// Command onceward runs jobs exactly once from a config file, and holds the tools to operate and
// test them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // schedules name zones, and a bare container has none

	"github.com/spf13/cobra"
)

// commands is filled by the file of each command.
var commands []func() *cobra.Command

// exitError ends the program with a particular code. With no error, it has said all there is to say.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the program at once

	root := &cobra.Command{
		Use:           "onceward",
		Short:         "Make a message or a job change the database exactly once",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	err := root.ExecuteContext(ctx)
	code := 0
	if exit, ok := errors.AsType[*exitError](err); ok {
		code, err = exit.code, exit.err
	} else if err != nil {
		code = 1
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "onceward:", err)
	}
	return code
}
