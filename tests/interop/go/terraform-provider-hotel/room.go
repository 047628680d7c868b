package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	listschema "github.com/hashicorp/terraform-plugin-framework/list/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// A room and a suite are the same file. They differ in the attribute that has its name.
type room struct{ typeName, nameAttribute string }

type getter interface {
	GetAttribute(context.Context, path.Path, any) diag.Diagnostics
}

func text(ctx context.Context, from getter, name string) string {
	var value types.String
	from.GetAttribute(ctx, path.Root(name), &value)
	return value.ValueString()
}

// Returns the version of the identity, and its one attribute.
func identity() (int64, string) {
	if os.Getenv("HOTEL_IDENTITY") == "1" {
		return 1, "door"
	}
	return 0, "name"
}

func identify(ctx context.Context, to *tfsdk.ResourceIdentity, name string) diag.Diagnostics {
	_, attribute := identity()
	return to.SetAttribute(ctx, path.Root(attribute), name)
}

func (r room) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = r.typeName
}

func (r room) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		r.nameAttribute: schema.StringAttribute{Required: true},
		"guest":         schema.StringAttribute{Required: true},
		"code":          schema.StringAttribute{Optional: true, WriteOnly: true},
	}
}

func (room) IdentitySchema(_ context.Context, _ resource.IdentitySchemaRequest, resp *resource.IdentitySchemaResponse) {
	version, attribute := identity()
	resp.IdentitySchema.Version = version
	resp.IdentitySchema.Attributes = map[string]identityschema.Attribute{
		attribute: identityschema.StringAttribute{RequiredForImport: true},
	}
}

func (room) UpgradeIdentity(context.Context) map[int64]resource.IdentityUpgrader {
	upgrade := func(ctx context.Context, req resource.UpgradeIdentityRequest, resp *resource.UpgradeIdentityResponse) {
		var old struct{ Name string }
		if err := json.Unmarshal(req.RawIdentity.JSON, &old); err != nil {
			resp.Diagnostics.AddError("The identity is not JSON", err.Error())
		}
		note("upgrade %s", req.RawIdentity.JSON)
		resp.Diagnostics.Append(resp.Identity.Set(ctx, struct {
			Door string `tfsdk:"door"`
		}{old.Name})...)
	}
	return map[int64]resource.IdentityUpgrader{0: {IdentityUpgrader: upgrade}}
}

func (r room) write(ctx context.Context, verb string, config tfsdk.Config, diagnostics *diag.Diagnostics) {
	name := text(ctx, config, r.nameAttribute)
	note("%s %s code=%s", verb, name, text(ctx, config, "code"))
	if err := os.WriteFile(file(name+".room"), []byte(text(ctx, config, "guest")), 0o600); err != nil {
		diagnostics.AddError("It cannot be written", err.Error())
	}
}

func (r room) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.write(ctx, "create", req.Config, &resp.Diagnostics)
	resp.State.Raw = req.Plan.Raw
	resp.Diagnostics.Append(identify(ctx, resp.Identity, text(ctx, req.Plan, r.nameAttribute))...)
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, "floor", []byte("7"))...)
}

// Neither this nor Read sets the identity, so the framework fails them unless the host has sent it.
func (r room) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.write(ctx, "update", req.Config, &resp.Diagnostics)
	resp.State.Raw = req.Plan.Raw
}

func (r room) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	guest, err := os.ReadFile(file(text(ctx, req.State, r.nameAttribute) + ".room"))
	if err != nil {
		resp.State.RemoveResource(ctx)
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("guest"), string(guest))...)
}

func (room) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	_, attribute := identity()
	name := text(ctx, req.Identity, attribute)
	note("delete %s", name)
	if err := os.Remove(file(name + ".room")); err != nil {
		resp.Diagnostics.AddError("It cannot be removed", err.Error())
	}
}

func (r room) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	name := req.ID
	if _, attribute := identity(); name == "" {
		name = text(ctx, req.Identity, attribute)
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(r.nameAttribute), name)...)
	resp.Diagnostics.Append(identify(ctx, resp.Identity, name)...)
}

// A room can become a suite, but not the reverse.
func (r room) MoveState(context.Context) []resource.StateMover {
	move := func(ctx context.Context, req resource.MoveStateRequest, resp *resource.MoveStateResponse) {
		var old struct{ Name string }
		if req.SourceTypeName != "hotel_room" || json.Unmarshal(req.SourceRawState.JSON, &old) != nil {
			return
		}
		floor, _ := req.SourcePrivate.GetKey(ctx, "floor")
		note("move %s floor=%s %s", req.SourceProviderAddress, floor, req.SourceIdentity.JSON)
		resp.Diagnostics.Append(resp.TargetState.SetAttribute(ctx, path.Root(r.nameAttribute), old.Name)...)
		resp.Diagnostics.Append(identify(ctx, resp.TargetIdentity, old.Name)...)
	}
	return []resource.StateMover{{StateMover: move}}
}

func (room) ListResourceConfigSchema(_ context.Context, _ list.ListResourceSchemaRequest, resp *list.ListResourceSchemaResponse) {
	resp.Schema.Attributes = map[string]listschema.Attribute{"prefix": listschema.StringAttribute{Optional: true}}
}

// Like most providers, this ignores the limit.
func (room) List(ctx context.Context, req list.ListRequest, stream *list.ListResultsStream) {
	prefix := text(ctx, req.Config, "prefix")
	files, _ := filepath.Glob(file("*.room"))
	stream.Results = func(push func(list.ListResult) bool) {
		for _, found := range files {
			name := strings.TrimSuffix(filepath.Base(found), ".room")
			result := req.NewListResult(ctx)
			result.DisplayName = "Room " + name
			result.Diagnostics.Append(identify(ctx, result.Identity, name)...)
			if strings.HasPrefix(name, prefix) && !push(result) {
				return
			}
		}
		if strings.HasPrefix(prefix, "bad") {
			push(list.ListResult{Diagnostics: diag.Diagnostics{diag.NewErrorDiagnostic("No such wing", prefix)}})
		}
	}
}
