// Package secret masks what is plainly a secret in a command line or a message, before it is stored in a trace.
//
// A secret is known by the name that it goes by: that of an environment variable, an option or a header. Once known,
// its value is masked wherever it turns up, since a shell that expands $TOKEN passes it on under no name at all.
package secret

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Mask stands in for a secret.
const Mask = "***"

const (
	// A shorter value, such as "1" or "true", would be found in text that has nothing to do with it.
	shortestValue = 6
	// maxValues bounds the cost of masking. Beyond it, the value that was learned first is forgotten.
	maxValues = 512
)

// Keeper remembers the secrets that it has met. The zero value is ready for use.
type Keeper struct {
	// values has the oldest first.
	values []string
}

// Learn takes in an environment, whose entries are NAME=VALUE.
func (k *Keeper) Learn(environment []string) {
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		if isSecretName(name) {
			k.remember(value)
		} else if strings.Contains(value, "@") {
			k.maskURLs(value)
		}
	}
}

func (k *Keeper) remember(value string) {
	if len(value) >= shortestValue && !slices.Contains(k.values, value) {
		k.values = append(k.values[max(len(k.values)-maxValues+1, 0):], value)
	}
}

// Command returns a command line without its secrets.
func (k *Keeper) Command(args []string) []string {
	masked := slices.Clone(args)
	for i, arg := range args {
		name, value, assigns := strings.Cut(arg, "=")
		// A script may start with an assignment too.
		isScript := i > 0 && slices.Contains([]string{"-c", "--"}, args[i-1]) && strings.Contains(value, " ")
		switch {
		case i > 0 && isSecretOption(args[i-1]) && !strings.HasPrefix(arg, "-"):
			masked[i] = k.hide(arg)
		case assigns && !isScript && isName(name) && isSecretName(name):
			masked[i] = name + "=" + k.hide(value)
		default:
			masked[i] = k.maskNamed(arg)
		}
	}
	for i, arg := range masked {
		// A program keeps its name, even where that is a password too, as "postgres" often is.
		if i > 0 || strings.Contains(arg, " ") {
			masked[i] = k.maskKnown(arg)
		}
	}
	return masked
}

// Text returns a message or a script without its secrets.
func (k *Keeper) Text(s string) string { return k.maskKnown(k.maskNamed(s)) }

func (k *Keeper) hide(value string) string {
	if value == "" {
		return ""
	}
	k.remember(strings.Trim(value, `"'`))
	return Mask
}

func (k *Keeper) maskKnown(s string) string {
	found := slices.DeleteFunc(slices.Clone(k.values), func(value string) bool { return !strings.Contains(s, value) })
	// One secret may be a part of another.
	slices.SortFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range found {
		s = strings.ReplaceAll(s, value, Mask)
	}
	return s
}

func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	// introduction is a name and what leads from it to a value: NAME=, "name": or --name and a space.
	introduction = pattern(`([\w.-]+)(=|["']?: *(?:(?i:bearer|basic|token) +)?| +)`)
	quotedOrWord = pattern(`^(?:"[^"]*"|'[^']*'|["']?[^\s"'&;=:][^\s"'&;]*)`)
	urlPassword  = pattern(`://[^\s/:@]*:[^\s/]+@`)
)

// maskNamed masks the values that follow a secret's name in running text.
func (k *Keeper) maskNamed(s string) string {
	if !strings.ContainsAny(s, "=: ") {
		return s
	}
	s = k.maskURLs(s)
	var masked strings.Builder
	done := 0
	for _, at := range introduction().FindAllStringSubmatchIndex(s, -1) {
		name, link, rest := s[at[2]:at[3]], s[at[4]:at[5]], s[at[1]:]
		if at[0] < done || !introducesSecret(name, link, rest) {
			continue
		}
		value := quotedOrWord().FindString(rest)
		masked.WriteString(s[done:at[1]] + k.hide(value))
		done = at[1] + len(value)
	}
	return masked.String() + s[done:]
}

func introducesSecret(name, link, rest string) bool {
	switch link[0] {
	case ' ':
		return isSecretOption(name) && !strings.HasPrefix(rest, "-")
	case ':':
		// Messages say "unexpected token: }" and "no such key: 3".
		return isSecretName(name) && !strings.EqualFold(name, "token") && !strings.EqualFold(name, "key")
	}
	return isSecretName(name)
}

func (k *Keeper) maskURLs(s string) string {
	if !strings.Contains(s, "://") {
		return s
	}
	return urlPassword().ReplaceAllStringFunc(s, func(match string) string {
		user, password, _ := strings.Cut(match[len("://"):len(match)-len("@")], ":")
		return "://" + user + ":" + k.hide(password) + "@"
	})
}
