package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Install installs PostgreSQL and RabbitMQ where they are missing, showing progress on standard
// error. They go into the user's cache directory: from conda-forge if micromamba is on PATH, and
// otherwise from unpacked Debian packages. One case changes the system: PostgreSQL refuses to run as
// root, so if other users cannot enter root's cache directory, apt-get installs it.
func Install(ctx context.Context) error {
	return errors.Join(postgresProduct.install(ctx), rabbitProduct.install(ctx))
}

// InstallPgBouncer is Install for PgBouncer, which comes only from Debian's packages.
func InstallPgBouncer(ctx context.Context) error { return pgBouncerProduct.install(ctx) }

func (p product) install(ctx context.Context) error {
	_, missing := p.find(ctx)
	if !errors.Is(missing, ErrNotInstalled) {
		return missing
	}
	dir, err := p.cacheDir()
	if err != nil {
		return errors.Join(missing, err)
	}
	switch usable := p.usableFrom(dir); {
	case usable && p.conda != "" && onPath("micromamba"):
		err = runInstaller(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", dir,
			"--override-channels", "-c", "conda-forge", p.conda)
	case usable && onPath("apt-get"):
		err = unpackDebian(ctx, p.debian, dir)
	case onPath("apt-get"):
		err = aptInstall(ctx, p.debian)
	default:
		return missing
	}
	if err != nil {
		return errors.Join(missing, err)
	}
	_, err = p.find(ctx)
	return err
}

func aptInstall(ctx context.Context, name string, options ...string) error {
	if err := runInstaller(ctx, "apt-get", slices.Concat(options, []string{"-qq", "update"})...); err != nil {
		return err
	}
	return runInstaller(ctx, "apt-get", slices.Concat(options, []string{"-qq", "install", "--no-install-recommends", name})...)
}

// unpackDebian unpacks a package, and the dependencies that the system lacks, into dir. Unlike
// installing them, this needs no root and starts no system service.
func unpackDebian(ctx context.Context, name, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "download-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.Mkdir(filepath.Join(work, "partial"), 0o700); err != nil {
		return err
	}
	err = aptInstall(ctx, name, "--download-only", "-o", "Debug::NoLocking=true",
		"-o", "Dir::State::Lists="+filepath.Join(work, "partial"), "-o", "Dir::Cache="+work, "-o", "Dir::Cache::Archives="+work)
	if err != nil {
		return err
	}
	packages, err := filepath.Glob(filepath.Join(work, "*.deb"))
	if err != nil {
		return err
	}
	// The rename keeps an interrupted unpacking from being found later.
	root := filepath.Join(work, "root")
	for _, file := range packages {
		if out, err := exec.CommandContext(ctx, "dpkg-deb", "--extract", file, root).CombinedOutput(); err != nil {
			return fmt.Errorf("unpack %s: %w: %s", filepath.Base(file), err, out)
		}
	}
	if err := relocateErlang(root, dir); err != nil {
		return err
	}
	return os.Rename(root, dir)
}

// relocateErlang rewrites the fixed path in Debian's erl scripts under root, for their move to dir.
func relocateErlang(root, dir string) error {
	const home = "/usr/lib/erlang"
	scripts, _ := filepath.Glob(root + home + "/erts-*/bin/erl")
	if len(scripts) == 0 {
		return nil
	}
	quoted := "'" + strings.ReplaceAll(dir+home, "'", `'\''`) + "'"
	for _, script := range append(scripts, root+home+"/bin/erl") {
		text, err := os.ReadFile(script)
		if err != nil {
			return err
		}
		moved := strings.ReplaceAll(string(text), "ROOTDIR="+home, "ROOTDIR="+quoted)
		if err := os.WriteFile(script, []byte(moved), 0o755); err != nil {
			return err
		}
	}
	return nil
}

func runInstaller(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	fmt.Fprintln(os.Stderr, "+", cmd)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
