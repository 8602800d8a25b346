//go:build linux || darwin

package doctest

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// unrun has the shell blocks that no test runs, each with the reason. Their syntax is checked, with
// the targets that they give make, and the commands and flags that they give onceward.
var unrun = map[listing]string{
	{"README.md", "make test"}:                      "it is what runs this test",
	{"bench/README.md", "make bench"}:               "a benchmark needs the machine to itself",
	{"docs/check.md", "onceward check"}:             "the consumer and the broker are the reader's",
	{"docs/install.md", "useradd"}:                  "it changes the system, and needs systemd",
	{"docs/lab.md", "onceward lab run --quick"}:     "the command's own test runs the quick set, and the rest takes minutes",
	{"docs/lab.md", "onceward lab run --out full "}: "it takes many minutes",
}

var (
	makeTarget = regexp.MustCompile(`(?m)^\s*make ([\w-]+)`)
	// invocation is a command's name, and its arguments up to where the shell or another program takes over.
	invocation   = regexp.MustCompile(`(?m)^\s*(onceward(?: [a-z]+)+)(.*?)(?: -- .*| [#<].*|[|>&;].*)?$`)
	substitution = regexp.MustCompile("\\$\\(.*?\\)|`.*?`")
	usage        = regexp.MustCompile(`Usage:\s+(onceward(?: [a-z]+)*)`)
)

func TestUnrunBlocksAreSoundAsFarAsCanBeSeen(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for l := range unrun {
		for _, b := range l.blocks(t) {
			if output, err := exec.Command("/bin/sh", "-nc", b.code).CombinedOutput(); err != nil {
				t.Errorf("%s: %s", b.place, output)
			}
			for _, target := range makeTarget.FindAllStringSubmatch(b.code, -1) {
				if !strings.Contains(project.read("Makefile"), "\n"+target[1]+":") {
					t.Errorf("%s: the Makefile has no target %s", b.place, target[1])
				}
			}
			for _, call := range invocation.FindAllStringSubmatch(strings.ReplaceAll(b.code, "\\\n", ""), -1) {
				// With --help, a command parses its flags and does nothing.
				help := sh.run("set +u\n" + call[1] + " --help" + substitution.ReplaceAllString(call[2], "x"))
				if known := usage.FindStringSubmatch(help)[1]; known != call[1] && strings.Contains(help, "Available Commands") {
					t.Errorf("%s: there is no command %q", b.place, call[1])
				}
			}
		}
	}
}
