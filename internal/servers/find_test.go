//go:build linux || darwin

package servers

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// emptyMachine returns RabbitMQ's description on a machine with nothing installed.
func emptyMachine(t *testing.T) product {
	for _, variable := range []string{"PATH", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(variable, t.TempDir())
	}
	p := rabbitProduct
	p.debianBin = filepath.Join(t.TempDir(), "*", "sbin")
	t.Setenv(p.variable, "")
	return p
}

func layOut(t *testing.T, p product, version string) (bin string) {
	bin = strings.Replace(p.debianBin, "*", version, 1)
	err := errors.Join(
		os.MkdirAll(bin, 0o755),
		os.MkdirAll(filepath.Join(bin, "..", "plugins", "rabbit_common-"+version), 0o755),
		os.WriteFile(filepath.Join(bin, p.program), nil, 0o755),
	)
	if err != nil {
		t.Fatal(err)
	}
	return bin
}

func TestFindPrefersTheNewestUnlessOneIsChosen(t *testing.T) {
	p := emptyMachine(t)
	layOut(t, p, "3.10.8")
	older := layOut(t, p, "3.9.20")
	if found, err := p.find(t.Context()); err != nil || found.version != "3.10.8" {
		t.Errorf("found %q, %v; want the newest", found.version, err)
	}
	t.Setenv(p.variable, older)
	if found, err := p.find(t.Context()); err != nil || found.version != "3.9.20" {
		t.Errorf("found %q, %v; want the chosen one", found.version, err)
	}
	t.Setenv(p.variable, t.TempDir())
	if _, err := p.find(t.Context()); err == nil || errors.Is(err, ErrNotInstalled) {
		t.Errorf("got %v, want a mistaken choice to be an error that installs and skips nothing", err)
	}
}

func TestInstallWithoutAnInstallerSaysWhatToInstall(t *testing.T) {
	err := emptyMachine(t).install(t.Context())
	if !errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), "rabbitmq-server") {
		t.Errorf("got %v", err)
	}
}
