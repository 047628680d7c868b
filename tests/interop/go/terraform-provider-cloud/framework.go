package main

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

type frameworkProvider struct{}

func (frameworkProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "cloud"
}

func (frameworkProvider) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse) {}

func (frameworkProvider) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {
}

func (frameworkProvider) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (frameworkProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return frameworkResource{ids: named} },
		func() resource.Resource { return frameworkResource{ids: generated} },
	}
}

type frameworkState struct {
	ID    types.String `tfsdk:"id"`
	Name  types.String `tfsdk:"name"`
	Zone  types.String `tfsdk:"zone"`
	Size  types.Int64  `tfsdk:"size"`
	Color types.String `tfsdk:"color"`
}

func stateOf(found *object) frameworkState {
	state := frameworkState{
		ID:    types.StringValue(found.ID),
		Name:  types.StringValue(found.Settings.Name),
		Zone:  types.StringValue(found.Settings.Zone),
		Size:  types.Int64Value(found.Settings.Size),
		Color: types.StringNull(),
	}
	if found.Settings.Color != "" {
		state.Color = types.StringValue(found.Settings.Color)
	}
	return state
}

func (s frameworkState) settings() settings {
	return settings{
		Name:  s.Name.ValueString(),
		Zone:  s.Zone.ValueString(),
		Size:  s.Size.ValueInt64(),
		Color: s.Color.ValueString(),
	}
}

type frameworkResource struct {
	ids idSource
}

func (r frameworkResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "cloud_framework_" + string(r.ids)
}

func (frameworkResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	keeps := []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
	replaces := []planmodifier.String{stringplanmodifier.RequiresReplace()}
	resp.Schema.Attributes = map[string]schema.Attribute{
		"id":    schema.StringAttribute{Computed: true, PlanModifiers: keeps},
		"name":  schema.StringAttribute{Required: true, PlanModifiers: replaces},
		"zone":  schema.StringAttribute{Required: true, PlanModifiers: replaces},
		"size":  schema.Int64Attribute{Required: true},
		"color": schema.StringAttribute{Optional: true},
	}
}

func (r frameworkResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var planned frameworkState
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	made, err := createObject(ctx, r.ids, planned.settings())
	if made != nil {
		resp.Diagnostics.Append(resp.State.Set(ctx, stateOf(made))...)
	}
	if err != nil {
		resp.Diagnostics.AddError(err.Error(), "")
	}
}

func (frameworkResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var prior frameworkState
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	found := readObject(prior.ID.ValueString())
	if found == nil {
		resp.State.RemoveResource(ctx)
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, stateOf(found))...)
}

// Update returns the prior state with a failure, even one that came after the object was changed.
func (frameworkResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var planned frameworkState
	resp.Diagnostics.Append(req.Plan.Get(ctx, &planned)...)
	if err := updateObject(ctx, planned.ID.ValueString(), planned.settings()); err != nil {
		resp.Diagnostics.AddError(err.Error(), "")
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
}

func (frameworkResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var prior frameworkState
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	if err := deleteObject(ctx, prior.ID.ValueString()); err != nil {
		resp.Diagnostics.AddError(err.Error(), "")
	}
}

func (frameworkResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root("id"), req, resp)
}
