//go:build linux || darwin

package doctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/testenv"
)

// bin holds the real program, once build has run.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "doctest"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	m.Run()
}

var build = sync.OnceValue(func() error {
	if output, err := exec.Command("go", "build", "-o", bin, root+"/cmd/onceward").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
})

// A shell runs blocks as a reader would, with onceward on the path.
type shell struct {
	*child.Sandbox
	t *testing.T
	// dir is the working directory. It begins as an empty one.
	dir string
	env []string
}

func newShell(t *testing.T) *shell {
	must(t, build())
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ONCEWARD_") })
	box, err := child.NewSandbox(child.Options{Name: "doctest", Env: env})
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })
	return &shell{Sandbox: box, t: t, dir: t.TempDir(), env: []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "TMPDIR=" + box.Path(), "CURL_HOME=" + box.Path(), "ONCEWARD_LISTEN=127.0.0.1:0",
	}}
}

func (sh *shell) export(name, value string) { sh.env = append(sh.env, name+"="+value) }

func (sh *shell) enterCheckout() {
	var err error
	sh.dir, err = filepath.Abs(root)
	must(sh.t, err)
}

func (sh *shell) command(code string) child.Command {
	return child.Command{Program: "/bin/sh", Args: []string{"-euc", code}, Dir: sh.dir, Env: sh.env}
}

// run returns the output of commands, all of which must succeed.
func (sh *shell) run(code string) string {
	sh.t.Helper()
	output, err := sh.Run(sh.t.Context(), sh.command(code))
	must(sh.t, err)
	return output
}

var listening = regexp.MustCompile(`listening on http://(\S+)\n`)

// serve starts a block that runs a server. It gets a free port, to which curl then sends what is
// addressed to the default one.
func (sh *shell) serve(code string) (address string) {
	server, err := sh.Start(sh.command(code))
	must(sh.t, err)
	testenv.Eventually(sh.t, "the server", func() bool { return !server.Alive() || listening.MatchString(server.Output()) })
	if !server.Alive() {
		sh.t.Fatal(server.Output())
	}
	address = listening.FindStringSubmatch(server.Output())[1]
	must(sh.t, sh.Write(sh.Path(".curlrc"), "silent\nnoproxy = *\nconnect-to = 127.0.0.1:8080:"+address+"\n"))
	return address
}
