package main

import (
	"cmp"
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
)

func init() { commands = append(commands, versionCommand) }

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version of this program",
		Args:  cobra.NoArgs,
		RunE: onTerminal(func(_ context.Context, t *cli.Terminal, _ []string) error {
			version, platform := "(unknown)", runtime.GOOS+"/"+runtime.GOARCH
			if build, ok := debug.ReadBuildInfo(); ok {
				version = cmp.Or(build.Main.Version, version)
			}
			return t.Answer(map[string]string{"version": version, "go": runtime.Version(), "platform": platform}, func() {
				t.Say("onceward %s %s %s", version, runtime.Version(), platform)
			})
		}),
	}
	jsonFlag(cmd)
	return cmd
}
