package check

import (
	"cmp"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/evidence"
)

var (
	passwordInURL = regexp.MustCompile(`://[^:/\s]*:(\S+)@|[?&]password=([^&\s]+)`)
	secretSetting = regexp.MustCompile(`(?is)^[^=]*(?:password|passwd|secret|token|authorization|api[_-]?key)[^=]*=(.{4,})`)
)

// settings lists the URLs and name=value pairs that may hold a secret.
func (c Config) settings() []string {
	all := slices.Concat([]string{c.Broker, c.Database}, strings.Fields(c.CountCommand), c.Command, os.Environ())
	for i, arg := range c.Command {
		if strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") && i+1 < len(c.Command) {
			all = append(all, arg+"="+c.Command[i+1])
		}
	}
	for name, value := range c.Message.Headers {
		all = append(all, name+"="+value)
	}
	return all
}

// newRedactor returns a function that hides the secrets of settings, also where a program prints one
// with nothing around it.
func newRedactor(settings []string) func(string) string {
	var secrets []string
	for _, setting := range settings {
		for _, match := range append(passwordInURL.FindAllStringSubmatch(setting, -1), secretSetting.FindAllStringSubmatch(setting, 1)...) {
			written := strings.Join(match[1:], "")
			written = cmp.Or(strings.Trim(written, `'"`), written)
			decoded, _ := url.PathUnescape(written)
			secrets = append(secrets, written, cmp.Or(decoded, written))
		}
	}
	// Longest first, so that a secret that begins with another is hidden whole.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, "xxxxx")
	}
	replacer := strings.NewReplacer(pairs...)
	return func(text string) string { return evidence.Redact(replacer.Replace(text)) }
}

// commandLine hides secrets before it quotes, after which one that holds a quote would not be found.
func commandLine(words []string, redact func(string) string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = cli.Quote(redact(word))
	}
	return strings.Join(quoted, " ")
}
