package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/cli"
)

func init() { commands = append(commands, jobsCommand) }

func jobsCommand() *cobra.Command {
	return commandGroup("jobs", "List, inspect, retry and cancel jobs",
		jobsListCommand(), jobsShowCommand(), jobsHolderCommand(), jobsErrorsCommand(), jobsRetryCommand(), jobsCancelCommand())
}

func (o *operator) typeFlag(typ *string) {
	o.tenantFlag()
	o.Flags().StringVar(typ, "type", "", "only jobs of this `type`")
	cobra.CheckErr(o.RegisterFlagCompletionFunc("type", o.completeType))
}

func (o *operator) filterFlags(f *onceward.Filter, statuses ...string) {
	o.typeFlag(&f.Type)
	set := o.Flags()
	set.StringVar((*string)(&f.Status), "status", "", "only this `status`: "+strings.Join(statuses, ", "))
	set.StringVar(&f.Key, "key", "", "only jobs with this `key`")
	set.Var(cli.Moment{Time: &f.Since}, "since", "only jobs created since a time (RFC 3339) or an age (15m, 2h, 7d)")
	set.Var(cli.Moment{Time: &f.Until}, "until", "only jobs created before a time or an age")
	set.StringVar(&f.Error, "error", "", "only failing jobs whose latest error contains this `text`")
	set.StringVar(&f.Cause, "cause", "", "only failing jobs with exactly this `cause`, from \"jobs errors\"")
	cobra.CheckErr(o.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(statuses, cobra.ShellCompDirectiveNoFileComp)))
}

func jobsListCommand() *cobra.Command {
	o := newOperator(&cobra.Command{Use: "list", Short: "List jobs, newest first", Args: cobra.NoArgs})
	var filter onceward.Filter
	o.filterFlags(&filter, "pending", "retrying", "completed", "failed", "cancelled")
	o.Flags().IntVar(&filter.Limit, "limit", 20, "`number` of jobs, up to 1000")
	o.Flags().StringVar(&filter.Cursor, "cursor", "", "go on from the `cursor` that a list gave")
	return o.does(func(ctx context.Context, s *cli.Session, _ []string) error { return s.List(ctx, filter) })
}

func jobsShowCommand() *cobra.Command {
	o := newOperator(&cobra.Command{Use: "show {ID | TYPE KEY}", Short: "Show a job with its payload and history", Args: cobra.RangeArgs(1, 2)})
	o.tenantFlag()
	o.ValidArgsFunction = o.completeType
	return o.does(func(ctx context.Context, s *cli.Session, args []string) error { return s.Show(ctx, args) })
}

func jobsHolderCommand() *cobra.Command {
	o := newOperator(&cobra.Command{Use: "holder ORDER_KEY", Short: "Show which job holds an order key", Args: cobra.ExactArgs(1)})
	o.tenantFlag()
	return o.does(func(ctx context.Context, s *cli.Session, args []string) error { return s.Holders(ctx, args[0]) })
}

func jobsErrorsCommand() *cobra.Command {
	o := newOperator(&cobra.Command{Use: "errors", Short: "Group the failing jobs by type and cause", Args: cobra.NoArgs})
	var typ string
	o.typeFlag(&typ)
	limit := o.Flags().Int("limit", 20, "`number` of causes")
	return o.does(func(ctx context.Context, s *cli.Session, _ []string) error { return s.Errors(ctx, typ, *limit) })
}

// steering is the flags that retry and cancel share.
type steering struct {
	filter  onceward.Filter
	consent cli.Consent
	all     bool
}

func (st *steering) flags(o *operator, statuses ...string) {
	o.filterFlags(&st.filter, statuses...)
	o.consentFlags(&st.consent)
	o.Flags().BoolVar(&st.all, "all", false, "take every job that it applies to")
}

func (st *steering) check(_ *cobra.Command, ids []string) error {
	if byFilter := st.all || st.filter != (onceward.Filter{}); byFilter == (len(ids) > 0) {
		return errors.New("give either ids, or filters such as --type and --status, or --all")
	}
	return nil
}

func (st *steering) run(ctx context.Context, s *cli.Session, action cli.Action, ids []string) error {
	if len(ids) > 0 {
		return s.Steer(ctx, action, ids, st.consent)
	}
	return s.SteerAll(ctx, action, st.filter, st.consent)
}

func jobsRetryCommand() *cobra.Command {
	var st steering
	o := newOperator(&cobra.Command{
		Use:   "retry {ID... | FILTERS}",
		Short: "Run failed or retrying jobs now, with a fresh budget of attempts",
		Long: `Run failed or retrying jobs now, with a fresh budget of attempts.

A completed job is never run again. Cancelled jobs are taken only by id or by --status cancelled.`,
		Example: "  onceward jobs retry --type credit --status failed --since 2h\n  onceward jobs retry ID --payload corrected.json",
		Args:    st.check,
	})
	st.flags(o, "retrying", "failed", "cancelled")
	payload := o.Flags().String("payload", "", "`file` with a corrected payload for one job, or - for standard input")
	return o.does(func(ctx context.Context, s *cli.Session, ids []string) error {
		switch {
		case *payload == "":
			return st.run(ctx, s, cli.Retry, ids)
		case len(ids) != 1:
			return errors.New("--payload corrects one job: give its id")
		}
		return s.Correct(ctx, ids[0], *payload, st.consent)
	})
}

func jobsCancelCommand() *cobra.Command {
	var st steering
	o := newOperator(&cobra.Command{
		Use:     "cancel {ID... | FILTERS}",
		Short:   "End pending, retrying or failed jobs with no effect; they keep their keys",
		Example: "  onceward jobs cancel --type credit --error 'account closed' --dry-run",
		Args:    st.check,
	})
	st.flags(o, "pending", "retrying", "failed")
	return o.does(func(ctx context.Context, s *cli.Session, ids []string) error { return st.run(ctx, s, cli.Cancel, ids) })
}
