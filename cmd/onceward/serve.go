package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/declared"
	"github.com/onceward/onceward/internal/service"
)

func init() { commands = append(commands, serveCommand) }

func serveCommand() *cobra.Command {
	var flags config.Flags
	var roleList string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the HTTP API, the dashboard, the workers and the dispatcher",
		Long: `Run the HTTP API, the dashboard, the workers and the dispatcher from a config file.

A flag overrides its environment variable, which overrides the file. Any number of
processes may share a database. SIGTERM or Ctrl-C lets running jobs finish, then exits.`,
		Example: "  onceward serve --config examples/ledger/onceward.toml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			roles, err := service.ParseRoles(cmp.Or(roleList, os.Getenv("ONCEWARD_ROLES")))
			if err != nil {
				return err
			}
			cfg, err := config.Load(flags)
			if err != nil {
				return err
			}
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(250) // the live heap is small and bounded, so the default collects very often
			}
			return serve(cmd, cfg, roles)
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.File, "config", "", "config `file` (ONCEWARD_CONFIG; default "+config.DefaultFile+")")
	set.StringVar(&flags.Database, "database", "", "SQLite file or postgres:// `URL` (ONCEWARD_DATABASE)")
	set.StringVar(&flags.Broker, "broker", "", "amqp:// `URL`, or a cluster's with commas between (ONCEWARD_BROKER)")
	set.StringVar(&flags.Listen, "listen", "", "`address`, which needs tokens unless it is loopback; port 0 picks a free one (ONCEWARD_LISTEN; default "+config.DefaultListen+")")
	set.StringVar(&roleList, "roles", "", "`list` of api, worker and dispatcher (ONCEWARD_ROLES; default all)")
	set.BoolVar(&flags.NoMigrate, "no-migrate", false, "only check the schema: run no migration and no setup statement")
	return cmd
}

func serve(cmd *cobra.Command, cfg *config.Config, roles service.Roles) error {
	out, options := cmd.OutOrStdout(), &slog.HandlerOptions{Level: cfg.LogLevel}
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	if cfg.LogJSON {
		log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	server := service.Server{Config: cfg, Roles: roles, Log: log, Ready: func(url string, s *service.Service) {
		fmt.Fprintln(out, "Onceward is listening on", url)
		if roles.API {
			fmt.Fprintf(out, "The dashboard is at %s/\n", url)
			suggestRequest(out, url, cfg, s.Handlers)
		}
	}}
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != "" {
		traces, err := exportTraces(cmd.Context(), log)
		if err != nil {
			return fmt.Errorf("setting up traces: %w", err)
		}
		defer flushTraces(traces, log)
		server.Traces = traces
	}
	return server.Run(cmd.Context())
}

func suggestRequest(w io.Writer, url string, cfg *config.Config, handlers declared.Handlers) {
	request := "curl " + url + "/api/v1/jobs"
	if !cfg.Guard.Open() {
		request += ` -H "Authorization: Bearer $TOKEN"`
	}
	if name, payload := handlers.Example(); payload != nil {
		body := fmt.Sprintf(`{"type":%q,"payload":%s}`, name, payload)
		request += ` -H 'Idempotency-Key: example-1' -H 'Prefer: wait=5' -d '` + strings.ReplaceAll(body, `'`, `'\''`) + `'`
	}
	fmt.Fprintf(w, "Try:\n  %s\n", request)
}
