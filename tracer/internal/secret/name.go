package secret

import (
	"slices"
	"strings"
	"unicode"
)

var (
	// endings make a word a secret's name even without a separator, as in PGPASSWORD.
	endings = strings.Fields(`password passwd passphrase secret token apikey accesskey secretkey privatekey
		requirepass masterauth sshpass credential credentials authorization`)
	// lastWords do so only as a name's last word, which tells API_KEY from KEY_REPEAT and MONKEY.
	lastWords = strings.Fields("key pass pwd auth pat cookie")
	// aboutWords end the name of something that only concerns a secret, such as --password-file.
	aboutWords = strings.Fields("file path dir url stdin fd name type length size count limit timeout ttl env")
)

// isSecretName reports whether a variable, an option or a header is named like a token, a key or a password.
func isSecretName(name string) bool {
	words := split(name)
	if len(words) == 0 || words[0] == "no" || name == "PWD" {
		return false
	}
	last := words[len(words)-1]
	if slices.Contains(aboutWords, last) {
		return false
	}
	return slices.Contains(lastWords, last) || slices.ContainsFunc(words, hasSecretEnding)
}

func hasSecretEnding(word string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) })
}

// isSecretOption reports whether an argument is an option that takes a secret from the next one.
func isSecretOption(arg string) bool {
	return strings.HasPrefix(arg, "-") && isName(arg) && isSecretName(arg)
}

func isName(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !isWordPart(r) && !strings.ContainsRune("_.-", r) })
}

func isWordPart(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// split returns the words of a name such as API_KEY, --api-key or apiKey2, in lower case.
func split(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if !unicode.IsLetter(r) {
			r = ' '
		} else if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.Fields(spaced.String())
}
