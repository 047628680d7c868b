package main

// The cloud is a folder that tests read and change:
//
//	accounts/ACCOUNT/NAME   one object, as JSON
//	calls                   a line for each create, update and delete that was asked for
//	faults/FAULT            makes the cloud misbehave for as long as the file exists

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// object holds the fields of every kind of resource.
type object struct {
	Zone     *string           `json:"zone,omitempty"`
	Size     *int64            `json:"size,omitempty"`
	Password *string           `json:"password,omitempty"`
	Parent   *string           `json:"parent,omitempty"`
	Tags     map[string]string `json:"tags,omitempty"`
	Rules    []rule            `json:"rules,omitempty"`
	Files    map[string]string `json:"files,omitempty"`
	Readme   string            `json:"readme,omitempty"`
	Role     string            `json:"role,omitempty"`
}

type rule struct {
	Port  int64   `json:"port" tfsdk:"port"`
	Token *string `json:"token,omitempty" tfsdk:"token"`
}

// errHalfMade is the failure of a create that left an object whose name the caller knows.
var errHalfMade = errors.New("the object was made but could not be set up")

// account is the part of the cloud that one configured provider reaches.
type account struct {
	name string
	// timeout is noted with each call, if it is set.
	timeout time.Duration
}

func openAccount(configured string) account {
	return account{name: cmp.Or(configured, os.Getenv("DEPOT_ACCOUNT"), "main")}
}

func cloudPath(parts ...string) string {
	return filepath.Join(os.Getenv("DEPOT_CLOUD"), filepath.Join(parts...))
}

func hasFault(name string) bool {
	_, err := os.Stat(cloudPath("faults", name))
	return err == nil
}

func (a account) path(name string) string {
	return cloudPath("accounts", a.name, name)
}

// read returns nil if there is no such object.
func (a account) read(name string) (*object, error) {
	text, err := os.ReadFile(a.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var found object
	return &found, json.Unmarshal(text, &found)
}

func (a account) create(name string, wanted object) error {
	if err := a.noteCall("create", name); err != nil {
		return err
	}
	if hasFault("refuse") {
		return errors.New("the quota is used up")
	}
	if _, err := os.Stat(a.path(name)); err == nil {
		return fmt.Errorf("%s already exists", name)
	}
	if hasFault("half-made") {
		return errors.Join(errHalfMade, a.write(name, object{Zone: wanted.Zone}))
	}
	if err := a.write(name, wanted); err != nil {
		return err
	}
	if err := waitWhileHeld(); err != nil {
		return err
	}
	if hasFault("lose-answer") {
		return errors.New("the connection was lost")
	}
	return nil
}

func (a account) update(name string, wanted object) error {
	if err := a.noteCall("update", name); err != nil {
		return err
	}
	if _, err := os.Stat(a.path(name)); err != nil {
		return err
	}
	return a.write(name, wanted)
}

// delete removes an object and its children. It fails if the object does not exist.
func (a account) delete(name string) error {
	if err := a.noteCall("delete", name); err != nil {
		return err
	}
	if err := os.Remove(a.path(name)); err != nil {
		return err
	}
	entries, err := os.ReadDir(a.path(""))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		other, err := a.read(entry.Name())
		if err != nil {
			return err
		}
		if other != nil && other.Parent != nil && *other.Parent == name {
			if err := os.Remove(a.path(entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// write renames the file into place, so that a test never reads half of it.
func (a account) write(name string, wanted object) error {
	text, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(a.path(""), 0o755); err != nil {
		return err
	}
	draft := cloudPath("draft-" + name)
	if err := os.WriteFile(draft, text, 0o644); err != nil {
		return err
	}
	return os.Rename(draft, a.path(name))
}

func (a account) noteCall(operation, name string) error {
	line := fmt.Sprintf("%s %s/%s", operation, a.name, name)
	if a.timeout != 0 {
		line += fmt.Sprintf(" within %s", a.timeout)
	}
	calls, err := os.OpenFile(cloudPath("calls"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(calls, line)
	return errors.Join(err, calls.Close())
}

// waitWhileHeld waits for the lock on the fault "hold". A lock ends with the test that holds it, however that ends.
func waitWhileHeld() error {
	if !hasFault("hold") {
		return nil
	}
	hold, err := os.Open(cloudPath("faults", "hold"))
	if err != nil {
		return err
	}
	return errors.Join(syscall.Flock(int(hold.Fd()), syscall.LOCK_SH), hold.Close())
}
