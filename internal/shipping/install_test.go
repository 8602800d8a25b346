//go:build linux

package shipping

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

const (
	root  = "../.."
	tag   = "v0.7.7"
	token = "a-token-for-this-test"
)

// publish commits the working tree, as it is now, to a repository of its own.
const publish = `
git init -q --bare "$PWD/origin.git"
export GIT_DIR="$PWD/origin.git" GIT_WORK_TREE="$CHECKOUT"
git add -A
git -c user.name=test -c user.email=test@example.com commit -qm Snapshot
git tag ` + tag

// These are the commands of docs/install.md.
const (
	install = `
git clone "$REPOSITORY" onceward
cd onceward
go install ./cmd/onceward
`
	depend = `
go mod edit -require github.com/onceward/onceward@v0.0.0 -replace github.com/onceward/onceward=../onceward
go mod tidy
`
	unpack = `
make dist PLATFORMS=linux-amd64
cd dist
sha256sum --check SHA256SUMS
tar -xzf onceward-linux-amd64.tar.gz
`
)

// The steps share one clone and run in turn, so that each finds in the build cache what the last compiled.
func TestEachWayToInstall(t *testing.T) {
	testenv.AMQP(t) // without servers, skip before building anything
	m := newMachine(t)
	m.run(t, publish)
	m.run(t, install)

	t.Run("from a git URL", func(t *testing.T) {
		m.appliesOnce(t, m.Path("bin", "onceward"), "serve")
	})

	t.Run("as a library", func(t *testing.T) {
		m.run(t, `mkdir shop; cd shop; cp "$CHECKOUT/internal/shipping/testdata/main.go" .; go mod init example.com/shop`+depend+"go build")
		m.appliesOnce(t, m.Path("shop", "shop"))
	})

	t.Run("from the archive", func(t *testing.T) {
		m.run(t, "cd onceward"+strings.ReplaceAll(unpack, "amd64", runtime.GOARCH))
		folder := m.Path("onceward", "dist", "onceward-linux-"+runtime.GOARCH)
		program := filepath.Join(folder, "onceward")
		servetest.Contains(t, m.run(t, program+" version"), "onceward "+tag+" ")
		servetest.Contains(t, read(t, folder+"/LICENSE"), "MIT")
		servetest.Contains(t, read(t, folder+"/NOTICES"), "modernc.org/sqlite", "The Go Authors", "Apache License")
		if read(t, folder+"/onceward.service") != read(t, root+"/deploy/onceward.service") {
			t.Error("the archive has another unit")
		}
		isStatic(t, program)
		m.appliesOnce(t, program, "serve")
	})
}

func isStatic(t *testing.T, program string) {
	file, err := elf.Open(program)
	must(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the program needs a dynamic linker")
	}
}

// A machine is a user's empty folder, outside the checkout.
type machine struct{ *child.Sandbox }

func newMachine(t *testing.T) machine {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "ONCEWARD_") || strings.HasPrefix(v, "GIT_") || strings.HasPrefix(v, "MAKE")
	})
	box, err := child.NewSandbox(child.Options{Name: "shipping", Env: append(env, "GIT_CONFIG_GLOBAL=/dev/null")})
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })
	return machine{box}
}

func (m machine) run(t *testing.T, script string) string {
	t.Helper()
	checkout, err := filepath.Abs(root)
	must(t, err)
	output, err := m.Run(t.Context(), child.Command{Program: "/bin/sh", Args: []string{"-euc", script}, Env: []string{
		"CHECKOUT=" + checkout, "REPOSITORY=file://" + m.Path("origin.git"), "GOBIN=" + m.Path("bin"),
	}})
	must(t, err)
	return output
}

// appliesOnce delivers one payment to a program, and again after a restart.
func (m machine) appliesOnce(t *testing.T, program string, args ...string) {
	db, broker := servetest.Database(testenv.Postgres(t)), servetest.Dial(t)
	queue := broker.Queue()
	config := servetest.File(t, strings.Replace(read(t, composeConfig), `"payments"`, `"`+queue+`"`, 1))
	for _, duplicates := range []string{"0", "1"} {
		process, err := m.Start(child.Command{Program: program, Args: args, Dir: filepath.Dir(config), Env: []string{
			"ONCEWARD_DATABASE=" + string(db), "ONCEWARD_BROKER=" + broker.URL, "ONCEWARD_LISTEN=127.0.0.1:0",
			"OPS_TOKEN=" + token, "QUEUE=" + queue,
		}})
		must(t, err)
		await := func(what string, cond func() bool) {
			testenv.Eventually(t, what, func() bool { return !process.Alive() || cond() })
			if !process.Alive() {
				t.Fatal(process.Output())
			}
		}
		await("the start", func() bool { return strings.Contains(process.Output(), "ready") })
		broker.Tidy(db, "credit")
		broker.Send("", queue, amqp.Publishing{MessageId: "payment-42", Body: []byte(`{"account": 7, "amount": 100}`)})
		await("the delivery", func() bool {
			return db.Rows(t, "SELECT duplicates FROM onceward.jobs WHERE status = 'completed'") == duplicates
		})
		must(t, process.Terminate())
		if code, err := process.Wait(t.Context()); code != 0 || err != nil {
			t.Fatalf("after SIGTERM: %s, %v\n%s", process.Ending(), err, process.Output())
		}
		db.Expect(t, "SELECT op || ':' || account || ':' || amount FROM ledger", "payment-42:7:100")
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
