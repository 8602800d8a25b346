package servers_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testenv"
)

const parentVariable = "ONCEWARD_TEST_BE_PARENT"

func TestServersStayOnLoopbackAndDieWithTheirParent(t *testing.T) {
	if os.Getenv(parentVariable) != "" {
		testenv.OwnPostgres(t)
		testenv.OwnRabbitMQ(t)
		fmt.Println("up")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()
	testenv.Postgres(t)
	testenv.AMQP(t)
	dir := openDir(t)
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), parentVariable+"=1", "TMPDIR="+dir)
	defer must(parent.StdinPipe()).Close()
	output := bufio.NewReader(must(parent.StdoutPipe()))
	check(t, parent.Start())
	if line, _ := output.ReadString('\n'); line != "up\n" {
		t.Fatalf("the parent said: %s%s", line, must(io.ReadAll(output)))
	}

	addresses := listeners(workingIn(dir))
	if len(addresses) < 3 {
		t.Errorf("listeners: %v, want at least epmd, distribution and AMQP", addresses)
	}
	for _, address := range addresses {
		if address != "0100007F" && address != "00000000000000000000000001000000" {
			t.Errorf("%s (as in /proc/net/tcp) is not loopback", address)
		}
	}

	check(t, parent.Process.Kill())
	_ = parent.Wait()
	testenv.Eventually(t, "the servers and their files to go", func() bool {
		return len(workingIn(dir)) == 0 && len(must(os.ReadDir(dir))) == 0
	})
}

// workingIn lists the /proc entries of the processes whose working directory is under dir.
func workingIn(dir string) []string {
	return slices.DeleteFunc(must(filepath.Glob("/proc/[0-9]*")), func(process string) bool {
		cwd, _ := os.Readlink(process + "/cwd")
		return !strings.HasPrefix(cwd, dir+"/")
	})
}

func listeners(processes []string) (addresses []string) {
	open := map[string]bool{}
	for _, process := range processes {
		for _, descriptor := range must(filepath.Glob(process + "/fd/*")) {
			target, _ := os.Readlink(descriptor)
			open[target] = true
		}
	}
	for _, table := range must(filepath.Glob("/proc/net/tcp*")) {
		for line := range strings.Lines(string(must(os.ReadFile(table)))) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if f := strings.Fields(line); f[state] == listening && open["socket:["+f[inode]+"]"] {
				address, _, _ := strings.Cut(f[local], ":")
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}
