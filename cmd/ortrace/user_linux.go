//go:build amd64 || arm64

package main

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ortrace/ortrace/tracer"
)

// runAs gives a command the ids, the groups and the home of a user, named or numbered.
func runAs(command *tracer.Command, name string) error {
	account, err := user.Lookup(name)
	if _, notNumber := strconv.ParseUint(name, 10, 32); err != nil && notNumber == nil {
		// A container's users are often only numbers.
		if account, err = user.LookupId(name); err != nil {
			account, err = &user.User{Uid: name, Gid: name, Username: name, HomeDir: "/"}, nil
		}
	}
	if err != nil {
		return fmt.Errorf("--user: there is no user %q; give a name from /etc/passwd, or a number", name)
	}
	if account.Uid == strconv.Itoa(os.Geteuid()) {
		return nil
	}
	if os.Geteuid() != 0 {
		return errors.New("--user needs root; run ortrace with sudo")
	}
	number := func(id string) uint32 {
		n, _ := strconv.ParseUint(id, 10, 32) // Ids are decimal on Unix.
		return uint32(n)
	}
	command.User = &syscall.Credential{Uid: number(account.Uid), Gid: number(account.Gid)}
	groups, _ := account.GroupIds() // Without /etc/group there are none.
	for _, group := range groups {
		command.User.Groups = append(command.User.Groups, number(group))
	}
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return key == "HOME" || key == "USER" || key == "LOGNAME"
	})
	command.Env = append(command.Env, "HOME="+account.HomeDir, "USER="+account.Username, "LOGNAME="+account.Username)
	return nil
}
