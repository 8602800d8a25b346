package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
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
		Short: "Run the HTTP API, the workers and the dispatcher from a config file",
		Long: `Run the HTTP API, the workers and the dispatcher from a config file.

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
			return service.Server{
				Config: cfg, Roles: roles, Log: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
				Ready: func(url string, s *service.Service) {
					fmt.Fprintln(cmd.OutOrStdout(), "Onceward is listening on", url)
					if roles.API {
						suggestRequest(cmd.OutOrStdout(), url, s.Handlers)
					}
				},
			}.Run(cmd.Context())
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.File, "config", "", "config `file` (ONCEWARD_CONFIG; default "+config.DefaultFile+")")
	set.StringVar(&flags.Database, "database", "", "SQLite file or postgres:// `URL` (ONCEWARD_DATABASE)")
	set.StringVar(&flags.Broker, "broker", "", "amqp:// `URL`, or a cluster's with commas between (ONCEWARD_BROKER)")
	set.StringVar(&flags.Listen, "listen", "", "loopback `address`; port 0 picks a free one (ONCEWARD_LISTEN; default "+config.DefaultListen+")")
	set.StringVar(&roleList, "roles", "", "`list` of api, worker and dispatcher (ONCEWARD_ROLES; default all)")
	return cmd
}

func suggestRequest(w io.Writer, url string, handlers declared.Handlers) {
	request := "curl " + url + "/api/v1/jobs"
	if name, payload := handlers.Example(); payload != nil {
		body := fmt.Sprintf(`{"type":%q,"payload":%s}`, name, payload)
		request += ` -H 'Idempotency-Key: example-1' -H 'Prefer: wait=5' -d '` + strings.ReplaceAll(body, `'`, `'\''`) + `'`
	}
	fmt.Fprintf(w, "Try:\n  %s\n", request)
}
