package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
)

// machine is the hardware and the versions behind some results.
type machine struct {
	Hardware string `json:"hardware"`
	Servers  string `json:"servers"`
	Peers    string `json:"peers"`
	Commit   string `json:"commit"`
}

var peerModules = [][2]string{
	{"River", "github.com/riverqueue/river"},
	{"DBOS", "github.com/dbos-inc/dbos-transact-golang"},
	{"Watermill", "github.com/ThreeDotsLabs/watermill"},
	{"watermill-amqp", "github.com/ThreeDotsLabs/watermill-amqp/v3"},
	{"watermill-sql", "github.com/ThreeDotsLabs/watermill-sql/v4"},
	{"pgx", "github.com/jackc/pgx/v5"},
	{"amqp091-go", "github.com/rabbitmq/amqp091-go"},
	{"modernc.org/sqlite", "modernc.org/sqlite"},
}

func (b *bench) describe(ctx context.Context) (machine, error) {
	var version, config string
	err := b.admin.QueryRowContext(ctx, `SELECT split_part(current_setting('server_version'), ' ', 1),
		string_agg(name || ' ' || current_setting(name), ', ')
		FROM unnest('{fsync,synchronous_commit,shared_buffers,max_wal_size}'::text[]) name`).Scan(&version, &config)

	var kibibytes float64
	_, _ = fmt.Sscan(procField("/proc/meminfo", "MemTotal"), &kibibytes)                     // Linux only
	commit, _ := exec.CommandContext(ctx, "git", "describe", "--always", "--dirty").Output() // a checkout only
	hardware := fmt.Sprintf("%d cores (%s)", runtime.NumCPU(), cmp.Or(procField("/proc/cpuinfo", "model name"), "model unknown"))
	if kibibytes > 0 {
		hardware += fmt.Sprintf(", %.0f GiB", kibibytes/(1<<20))
	}
	return machine{
		Hardware: fmt.Sprintf("%s, %s/%s", hardware, runtime.GOOS, runtime.GOARCH),
		Servers:  fmt.Sprintf("PostgreSQL %s (%s), RabbitMQ %v", version, config, b.broker.Properties["version"]),
		Peers:    moduleVersions(),
		Commit:   cmp.Or(strings.TrimSpace(string(commit)), "unknown"),
	}, err
}

func moduleVersions() string {
	versions := []string{runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, peer := range peerModules {
			for _, module := range build.Deps {
				if module.Path == peer[1] {
					versions = append(versions, peer[0]+" "+module.Version)
				}
			}
		}
	}
	return strings.Join(versions, ", ")
}

// procField gives the first "name: value" of a file in /proc, or nothing.
func procField(path, name string) string {
	text, _ := os.ReadFile(path) // a missing file has no fields
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
