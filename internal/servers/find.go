package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// ErrNotInstalled is wrapped by the error for a server whose programs were not found.
var ErrNotInstalled = errors.New("not installed")

// A product says where one kind of server is found and how it is installed.
type product struct {
	title     string
	program   string
	variable  string // names the one directory to look in
	cacheName string
	debianBin string // a glob
	conda     string // empty if conda-forge has no package
	debian    string
	dropsRoot bool
	// version fails for a directory that does not hold a usable server.
	version func(context.Context, installation) (string, error)
}

// An installation is one copy of a server's programs.
type installation struct {
	bin     string // the real directory, past any link or wrapper
	version string
	env     []string
}

func (i installation) program(name string) string { return filepath.Join(i.bin, name) }

// cacheDir is where Install puts the product.
func (p product) cacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "onceward", p.cacheName), err
}

// usableFrom reports whether the user that the server runs as can reach dir.
func (p product) usableFrom(dir string) bool {
	return !p.dropsRoot || os.Geteuid() != 0 || openToAll(dir)
}

// find returns the newest installation.
func (p product) find(ctx context.Context) (installation, error) {
	var newest installation
	for _, dir := range p.searchPath() {
		program, err := filepath.EvalSymlinks(filepath.Join(dir, p.program))
		if err != nil || !p.usableFrom(filepath.Dir(program)) {
			continue
		}
		found := installation{bin: filepath.Dir(program), env: p.environment(dir)}
		if found.version, err = p.version(ctx, found); err == nil && newer(found.version, newest.version) {
			newest = found
		}
	}
	switch {
	case ctx.Err() != nil:
		return installation{}, ctx.Err()
	case newest.bin != "":
		return newest, nil
	case os.Getenv(p.variable) != "":
		return installation{}, fmt.Errorf("%s is %q, which holds no usable %s", p.variable, os.Getenv(p.variable), p.program)
	}
	packages := "Debian's " + p.debian
	if p.conda != "" {
		packages += " or conda-forge's " + p.conda
	}
	return installation{}, fmt.Errorf("%s is %w: install %s, or set %s to the directory of %s",
		p.title, ErrNotInstalled, packages, p.variable, p.program)
}

func (p product) searchPath() []string {
	if chosen := os.Getenv(p.variable); chosen != "" {
		chosen, _ = filepath.Abs(chosen)
		return []string{chosen}
	}
	dirs, _ := filepath.Glob(p.debianBin)
	if program, err := exec.LookPath(p.program); err == nil {
		dirs = append(dirs, filepath.Dir(program))
	}
	if cache, err := p.cacheDir(); err == nil {
		unpacked, _ := filepath.Glob(filepath.Join(cache, p.debianBin))
		dirs = append(append(dirs, unpacked...), filepath.Join(cache, "bin"))
	}
	return dirs
}

// environment is all that the programs in dir inherit: the caller's PG* and RABBITMQ_* variables
// describe some other server.
func (p product) environment(dir string) []string {
	path := []string{dir}
	var env []string
	if root, _, found := strings.CutLast(dir, "/usr/"); found && root != "" {
		// Debian's packages, unpacked away from the paths that they were built for.
		libraries, _ := filepath.Glob(root + "/usr/lib/*-linux-*")
		env = append(env, "LD_LIBRARY_PATH="+strings.Join(libraries, ":"))
		path = append(path, root+"/usr/bin")
	}
	return append(env, "LC_ALL="+utf8Locale(), "PATH="+strings.Join(append(path, os.Getenv("PATH")), ":"))
}

var versionPattern = regexp.MustCompile(`\d+(\.\d+)*`)

// askVersion is a product's version, for a program that takes --version.
func askVersion(program string) func(context.Context, installation) (string, error) {
	return func(ctx context.Context, i installation) (string, error) {
		cmd := exec.CommandContext(ctx, i.program(program), "--version")
		cmd.Env = i.env
		out, err := cmd.Output()
		return versionPattern.FindString(string(out)), err
	}
}

func newer(a, b string) bool { return slices.Compare(versionNumbers(a), versionNumbers(b)) > 0 }

func versionNumbers(version string) []int {
	var numbers []int
	for part := range strings.SplitSeq(version, ".") {
		n, _ := strconv.Atoi(part)
		numbers = append(numbers, n)
	}
	return numbers
}

func utf8Locale() string {
	if runtime.GOOS == "darwin" {
		return "en_US.UTF-8"
	}
	return "C.UTF-8"
}
