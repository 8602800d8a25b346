package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
)

func init() { commands = append(commands, outboxCommand) }

func outboxCommand() *cobra.Command {
	return commandGroup("outbox", "List or discard the events that the broker has not confirmed", outboxListCommand(), outboxDiscardCommand())
}

func outboxListCommand() *cobra.Command {
	o := newOperator(&cobra.Command{Use: "list", Short: "List unsent events, oldest first", Args: cobra.NoArgs})
	after := o.Flags().Int64("after", 0, "begin after this `SEQ`")
	limit := o.Flags().Int("limit", 50, "`number` of events, up to 1000")
	return o.does(func(ctx context.Context, s *cli.Session, _ []string) error { return s.Outbox(ctx, *after, *limit) })
}

func outboxDiscardCommand() *cobra.Command {
	o := newOperator(&cobra.Command{Use: "discard SEQ...", Short: "Remove events that the broker will never take", Args: cobra.MinimumNArgs(1)})
	var consent cli.Consent
	o.consentFlags(&consent)
	return o.does(func(ctx context.Context, s *cli.Session, args []string) error { return s.Discard(ctx, args, consent) })
}
