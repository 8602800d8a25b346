package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/sqltext"
)

// operator is what the commands that go straight to the database share.
type operator struct {
	*cobra.Command
	flags  config.Flags
	tenant string
}

func newOperator(cmd *cobra.Command) *operator {
	o := &operator{Command: cmd, flags: config.Flags{Offline: true}}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	set := cmd.Flags()
	set.StringVar(&o.flags.File, "config", "", "config `file` (ONCEWARD_CONFIG; default "+config.DefaultFile+")")
	set.StringVar(&o.flags.Database, "database", "", "SQLite file or postgres:// `URL` (ONCEWARD_DATABASE)")
	set.StringVar(&o.flags.Broker, "broker", "", "amqp:// `URL`, as for serve; only doctor contacts it (ONCEWARD_BROKER)")
	set.StringVar(&o.flags.Listen, "listen", "", "`address`, as for serve; only doctor looks at it (ONCEWARD_LISTEN)")
	jsonFlag(cmd)
	return o
}

func jsonFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print JSON, for scripts") }

func (o *operator) tenantFlag() {
	o.Flags().StringVar(&o.tenant, "tenant", "", "only this `tenant`, where '' is the one with no name (default all)")
}

func (o *operator) consentFlags(c *cli.Consent) {
	o.Flags().BoolVarP(&c.Yes, "yes", "y", false, "do not ask first")
	o.Flags().BoolVar(&c.DryRun, "dry-run", false, "say what would happen, and change nothing")
}

// onTerminal makes a command's RunE. It gives every failure its exit code, and a text that is safe to print.
func onTerminal(run func(context.Context, *cli.Terminal, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		asJSON, _ := cmd.Flags().GetBool("json")
		t := cli.NewTerminal(cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr(), asJSON)
		err := run(cmd.Context(), t, args)
		switch err = cmp.Or(t.Out.Flush(), err); {
		case err == nil:
			return nil
		case errors.Is(err, cli.ErrUnwell):
			return &exitError{code: cli.ExitCode(err)}
		}
		return &exitError{code: cli.ExitCode(err), err: errors.New(cli.CleanLines(err.Error()))}
	}
}

// withConfig sets the command's work, which opens the database itself.
func (o *operator) withConfig(work func(context.Context, *cli.Terminal, *config.Config, []string) error) *cobra.Command {
	o.RunE = onTerminal(func(ctx context.Context, t *cli.Terminal, args []string) error {
		cfg, err := o.load()
		if err != nil {
			return err
		}
		return work(ctx, t, cfg, args)
	})
	return o.Command
}

// does sets the command's work, which gets the database as it is.
func (o *operator) does(work func(context.Context, *cli.Session, []string) error) *cobra.Command {
	o.RunE = onTerminal(func(ctx context.Context, t *cli.Terminal, args []string) error {
		s, err := o.attach(ctx, t)
		if err != nil {
			return err
		}
		defer s.Close()
		return work(ctx, s, args)
	})
	return o.Command
}

func (o *operator) load() (*config.Config, error) {
	// A script's unset variable must not widen a filter to every job, or fall back on another database.
	var empty error
	o.Flags().Visit(func(f *pflag.Flag) {
		if f.Value.String() == "" && !slices.Contains([]string{"tenant", "cursor"}, f.Name) {
			empty = fmt.Errorf("--%s is empty", f.Name)
		}
	})
	if empty != nil {
		return nil, empty
	}
	cfg, err := config.Load(o.flags)
	if err == nil {
		cfg.Database.Unprepared = true // a command ends too soon to gain from prepared statements
	}
	return cfg, err
}

func (o *operator) attach(ctx context.Context, t *cli.Terminal) (_ *cli.Session, err error) {
	s := &cli.Session{Terminal: t, Tenant: onceward.AllTenants}
	if o.Flags().Changed("tenant") {
		s.Tenant = o.tenant
	}
	if s.Config, err = o.load(); err != nil {
		return nil, err
	}
	if o.flags.File != "" {
		s.Where = " --config " + cli.Quote(o.flags.File)
	}
	if o.flags.Database != "" && s.Config.Database.Dialect == sqltext.SQLite {
		s.Where += " --database " + cli.Quote(o.flags.Database)
	} else if o.flags.Database != "" {
		s.Where += " --database URL" // the URL itself may hold a password
	}
	s.Service, err = service.Attach(ctx, s.Config)
	return s, err
}

// completeType offers job types as the first argument, or as a flag's value.
func (o *operator) completeType(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var types []string
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
	defer cancel()
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if s, err := o.attach(ctx, nil); err == nil {
		defer s.Close()
		types, _ = s.Types(ctx)
	} else if s != nil {
		types = s.Config.Types()
	}
	return slices.DeleteFunc(types, func(typ string) bool { return cli.Clean(typ) != typ }), cobra.ShellCompDirectiveNoFileComp
}

// commandGroup holds subcommands. Left to itself, cobra would answer a misspelt one with exit code 0.
func commandGroup(name, short string, members ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	group.AddCommand(members...)
	return group
}
