package secret

import (
	"strings"
	"testing"
)

func TestCommand(t *testing.T) {
	environment := []string{
		"GITHUB_TOKEN=ghs_0123456789", "POSTGRES_PASSWORD=postgres", "DB=mysql://app:from-a-url@db/x",
		"PWD=/home/build", "SSH_AUTH_SOCK=/run/agent", "USE_TOKEN=true", "TOKEN_FILE=/run/token",
	}
	// Arguments are separated by |. An empty answer means that nothing changes.
	for line, want := range map[string]string{
		"app|--token|abc|--port|80":                        "app|--token|***|--port|80",
		"app|--api-key=a b c|-DdbPassword=x":               "app|--api-key=***|-DdbPassword=***",
		"env|AWS_SECRET_ACCESS_KEY=a/b+c|PGPASSWORD=x|app": "env|AWS_SECRET_ACCESS_KEY=***|PGPASSWORD=***|app",
		"redis-server|--requirepass|opensesame|opensesame": "redis-server|--requirepass|***|***",
		"git|clone|https://me:p@ss@host/a@b":               "git|clone|https://me:***@host/a@b",
		"curl|-H|Authorization: Bearer abc.def|/x":         "curl|-H|Authorization: Bearer ***|/x",
		"curl|http://host:80/?a=1&access_token=abc&b=2":    "curl|http://host:80/?a=1&access_token=***&b=2",
		`app|{"user": "me", "password": "a b"}`:            `app|{"user": "me", "password": ***}`,
		"sh|-c|KEY='a b' app --password x; ls":             "sh|-c|KEY=*** app --password ***; ls",
		"app|-x|ghs_0123456789|from-a-url":                 "app|-x|***|***",
		"app|--env=API_TOKEN=abc":                          "app|--env=API_TOKEN=***",
		"postgres|-D|data":                                 "",
		"ls|/home/build|/run/agent|true|/run/token":        "",
		"app|--password-file|f|--no-password|x|--monkey|y": "",
		"app|--token|--verbose|--keys=3|--max-tokens|9":    "",
		"ssh|ssh://me@host:22/|http://host:80/a@b":         "",
		"ctest|--gtest_filter=Token.Parses|token|x":        "",
	} {
		var k Keeper
		k.Learn(environment)
		if want == "" {
			want = line
		}
		if got := strings.Join(k.Command(strings.Split(line, "|")), "|"); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestText(t *testing.T) {
	var k Keeper
	k.Command([]string{"app", "--password", "correct horse"})
	for text, want := range map[string]string{
		"login with correct horse failed":          "login with *** failed",
		"cannot reach amqp://guest:guest@mq:5672/": "cannot reach amqp://guest:***@mq:5672/",
		"Assertion `key==0 && token == 1' failed.": "Assertion `key==0 && token == 1' failed.",
		"unexpected token: } in Secret::open":      "unexpected token: } in Secret::open",
	} {
		if got := k.Text(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}
