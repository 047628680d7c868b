package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
)

// An ephemeral resource, which is a file while it is open. Its trouble may be "renew", "close", "slow" or "hang".
type key struct{}

// What a key keeps in its private data.
type lease struct {
	Room, Value, Trouble string
	Renewals             int
	Port                 int64
}

func portFile(port int64) string { return fmt.Sprint("port-", port) }

func isOpen(value string) bool {
	_, err := os.Stat(file(value))
	return err == nil
}

func (l lease) bytes() []byte {
	encoded, _ := json.Marshal(l)
	return encoded
}

func parseLease[Diagnostics any](encoded []byte, _ Diagnostics) (l lease) {
	_ = json.Unmarshal(encoded, &l)
	return l
}

func (key) Metadata(_ context.Context, _ ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = "hotel_key"
}

func (key) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"room":    schema.StringAttribute{Required: true},
		"trouble": schema.StringAttribute{Optional: true},
		"value":   schema.StringAttribute{Computed: true},
		"port":    schema.Int64Attribute{Computed: true},
	}
}

func (key) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	l := lease{Room: text(ctx, req.Config, "room"), Value: "key-" + rand.Text(), Trouble: text(ctx, req.Config, "trouble")}
	l.Port = 10000 + mathrand.Int64N(50000)
	for _, name := range []string{l.Value, portFile(l.Port)} {
		if err := os.WriteFile(file(name), nil, 0o600); err != nil {
			resp.Diagnostics.AddError("It cannot be cut", err.Error())
		}
	}
	resp.Diagnostics.Append(resp.Result.SetAttribute(ctx, path.Root("port"), l.Port)...)
	note("open %s", l.Room)
	resp.Diagnostics.Append(resp.Result.SetAttribute(ctx, path.Root("value"), l.Value)...)
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, "lease", l.bytes())...)
	resp.RenewAt = time.Now()
}

// It asks for two renewals.
func (key) Renew(ctx context.Context, req ephemeral.RenewRequest, resp *ephemeral.RenewResponse) {
	l := parseLease(req.Private.GetKey(ctx, "lease"))
	if l.Trouble == "renew" {
		resp.Diagnostics.AddError("It has expired", l.Value)
		return
	}
	l.Renewals++
	note("renew %s %d", l.Room, l.Renewals)
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, "lease", l.bytes())...)
	if l.Renewals < 2 {
		resp.RenewAt = time.Now()
	}
}

func (key) Close(ctx context.Context, req ephemeral.CloseRequest, resp *ephemeral.CloseResponse) {
	l := parseLease(req.Private.GetKey(ctx, "lease"))
	if l.Trouble == "slow" {
		time.Sleep(200 * time.Millisecond)
	}
	// Only the first Close hangs, until the provider is stopped.
	if l.Trouble == "hang" && os.Remove(file(portFile(l.Port))) == nil {
		note("hang %s", l.Room)
		<-ctx.Done()
	}
	_ = os.Remove(file(portFile(l.Port)))
	note("close %s after %d", l.Room, l.Renewals)
	if l.Trouble == "close" || ctx.Err() != nil || os.Remove(file(l.Value)) != nil {
		resp.Diagnostics.AddError("It is stuck", l.Value)
	}
}
