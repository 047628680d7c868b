package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// object is the JSON in the file objects/ID. Deleting it adds the same JSON as a line to the file "deletions".
type object struct {
	ID string `json:"id"`
	// Serial counts the objects that the cloud has ever had. It tells apart two that had the same id.
	Serial int `json:"serial"`
	// Maker is "host" for what this provider makes. The test makes objects as "outsider".
	Maker    string   `json:"maker"`
	Settings settings `json:"settings"`
}

// settings are a resource's inputs. Name and Zone cannot be updated, and Color is empty if there is none.
type settings struct {
	Name  string `json:"name"`
	Zone  string `json:"zone"`
	Size  int64  `json:"size"`
	Color string `json:"color"`
}

// idSource says where a resource type's ids come from.
type idSource string

const (
	named     idSource = "named"
	generated idSource = "generated"
)

// createObject makes an object and then gives it its size and color. With an error it returns as much of the object
// as a real provider would know of, which may be nothing.
func createObject(ctx context.Context, ids idSource, wanted settings) (*object, error) {
	call := beginCall("create")
	defer call.end()
	call.log("received", &object{Maker: "host", Settings: wanted})
	if err := call.reach(ctx, "before"); err != nil {
		return nil, err
	}
	live, err := os.ReadDir(inCloud("objects"))
	must(err)
	serial := len(live) + len(readLines("deletions")) + 1
	id := wanted.Name
	if ids == generated {
		id = fmt.Sprintf("object-%d", serial)
	}
	if readObject(id) != nil {
		return nil, fmt.Errorf("the name %s is taken", id)
	}
	made := &object{ID: id, Serial: serial, Maker: "host", Settings: settings{Name: wanted.Name, Zone: wanted.Zone}}
	writeObject(made)
	call.log("done", made)
	if err := call.reach(ctx, "midway"); err != nil {
		return made, err
	}
	made.Settings = wanted
	writeObject(made)
	err = call.reach(ctx, "after")
	if errors.Is(err, context.Canceled) {
		// The request arrived, but the provider stopped waiting for the answer that has the id.
		return nil, err
	}
	return made, err
}

// readObject returns nil if there is no such object.
func readObject(id string) *object {
	text, err := os.ReadFile(inCloud("objects", id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	must(err)
	var found object
	must(json.Unmarshal(text, &found))
	return &found
}

func updateObject(ctx context.Context, id string, wanted settings) error {
	call := beginCall("update")
	defer call.end()
	if err := call.reach(ctx, "before"); err != nil {
		return err
	}
	found := readObject(id)
	if found == nil {
		return fmt.Errorf("there is no object %s", id)
	}
	found.Settings.Size = wanted.Size
	found.Settings.Color = wanted.Color
	writeObject(found)
	call.log("done", found)
	return call.reach(ctx, "after")
}

func deleteObject(ctx context.Context, id string) error {
	call := beginCall("delete")
	defer call.end()
	found := readObject(id)
	if found != nil {
		call.log("received", found)
	}
	if err := call.reach(ctx, "before"); err != nil {
		return err
	}
	if found == nil {
		return fmt.Errorf("there is no object %s", id)
	}
	appendLine("deletions", encode(found))
	must(os.Remove(inCloud("objects", id)))
	call.log("done", found)
	return call.reach(ctx, "after")
}

func writeObject(changed *object) {
	must(os.WriteFile(inCloud("objects", changed.ID), []byte(encode(changed)), 0o600))
}

func encode(value *object) string {
	text, err := json.Marshal(value)
	must(err)
	return string(text)
}

// inCloud returns a path in the folder that CLOUD_FOLDER names. That is a variable, and not the provider's
// configuration, because a host may validate before it configures.
func inCloud(parts ...string) string {
	folder := os.Getenv("CLOUD_FOLDER")
	if folder == "" {
		panic("CLOUD_FOLDER is not set")
	}
	return filepath.Join(folder, filepath.Join(parts...))
}

func appendLine(name, line string) {
	file, err := os.OpenFile(inCloud(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(err)
	_, err = fmt.Fprintln(file, line)
	must(errors.Join(err, file.Close()))
}

// readLines returns the lines of a file. None of them has a space in it.
func readLines(name string) []string {
	text, err := os.ReadFile(inCloud(name))
	must(err)
	return strings.Fields(string(text))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
