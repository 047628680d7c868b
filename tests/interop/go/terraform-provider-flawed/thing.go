package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

type thing struct{ flaw string }

type model struct {
	ID       types.String `tfsdk:"id"`
	Name     types.String `tfsdk:"name"`
	Label    types.String `tfsdk:"label"`
	Mode     types.String `tfsdk:"mode"`
	Size     types.Int64  `tfsdk:"size"`
	Enabled  types.Bool   `tfsdk:"enabled"`
	Tags     types.Map    `tfsdk:"tags"`
	Items    types.List   `tfsdk:"items"`
	Password types.String `tfsdk:"password"`
	URL      types.String `tfsdk:"url"`
	Summary  types.String `tfsdk:"summary"`
	Rules    types.Set    `tfsdk:"rule"`
}

func (t thing) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "flawed_" + t.flaw
}

func (thing) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"id":       schema.StringAttribute{Computed: true},
		"name":     schema.StringAttribute{Required: true, PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()}},
		"label":    schema.StringAttribute{Optional: true},
		"mode":     schema.StringAttribute{Optional: true},
		"size":     schema.Int64Attribute{Optional: true},
		"enabled":  schema.BoolAttribute{Optional: true},
		"tags":     schema.MapAttribute{Optional: true, ElementType: types.StringType},
		"items":    schema.ListAttribute{Optional: true, ElementType: types.StringType},
		"password": schema.StringAttribute{Optional: true, Sensitive: true},
		"url":      schema.StringAttribute{Optional: true},
		"summary":  schema.StringAttribute{Computed: true},
	}
	rule := schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
		"action": schema.StringAttribute{Required: true},
		"weight": schema.NumberAttribute{Optional: true},
	}}
	resp.Schema.Blocks = map[string]schema.Block{"rule": schema.SetNestedBlock{NestedObject: rule}}
}

func isKnown(value attr.Value) bool { return !value.IsNull() && !value.IsUnknown() }

func (t thing) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var config model
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); resp.Diagnostics.HasError() {
		return
	}
	refuse := func(name, detail string) {
		resp.Diagnostics.AddAttributeError(path.Root(name), "Invalid value", detail)
	}
	if length := len(config.Name.ValueString()); isKnown(config.Name) && (length == 0 || length > 100) {
		refuse("name", "length must be between 1 and 100")
	}
	if mode := config.Mode.ValueString(); isKnown(config.Mode) && mode != "swift" && mode != "steady" {
		refuse("mode", fmt.Sprintf(`value must be one of: ["swift" "steady"], got: %q`, mode))
	}
	if size := config.Size.ValueInt64(); size < 0 || size > 500 {
		refuse("size", fmt.Sprintf("value must be between 0 and 500, got: %d", size))
	}
	password := config.Password.ValueString()
	if len(password) > 100 && t.flaw == quotes {
		refuse("password", password+" is too long")
	} else if len(password) > 100 {
		refuse("password", "the password is too long")
	}
	if strings.Contains(password, " ") && t.flaw == warns {
		resp.Diagnostics.AddWarning("Odd password", fmt.Sprintf("%q has a space", password))
	}
}

var plansInFlight atomic.Int32

func (t thing) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	var plan model
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...); resp.Diagnostics.HasError() {
		return
	}
	noteURL(plan.URL)
	plan.ID = plan.Name
	plan.Summary = types.StringValue("a thing")
	switch t.flaw {
	case panics:
		var counts [128]int
		for _, char := range plan.Label.ValueString() {
			counts[char]++
		}
	case races:
		if plansInFlight.Add(1) > 1 {
			panic("two plans at once")
		}
		time.Sleep(5 * time.Millisecond)
		plansInFlight.Add(-1)
	case hangs:
		if isKnown(plan.Size) && plan.Size.ValueInt64() == 0 {
			time.Sleep(time.Hour)
		}
	case contradicts:
		if isKnown(plan.Label) {
			plan.Label = types.StringValue(strings.TrimSpace(plan.Label.ValueString()))
		}
	case promises:
		plan.Summary = types.StringValue(fmt.Sprintf("of size %d", plan.Size.ValueInt64()))
	case unstable:
		plan.Summary = types.StringValue(strings.Join(slices.Collect(maps.Keys(plan.Tags.Elements())), ","))
		if plan.Tags.IsUnknown() {
			plan.Summary = types.StringUnknown()
		}
	case null:
		var items []string
		resp.Diagnostics.Append(plan.Items.ElementsAs(ctx, &items, false)...)
	case copies:
		plan.Summary = types.StringValue("user:" + plan.Password.ValueString())
		if plan.Password.IsUnknown() {
			plan.Summary = types.StringUnknown()
		}
	}
	resp.Diagnostics.Append(resp.Plan.Set(ctx, plan)...)
}

func noteURL(url types.String) {
	notes, err := os.OpenFile(filepath.Join(settings.Directory.ValueString(), "../urls"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	defer notes.Close()
	fmt.Fprintln(notes, url)
}

func (m model) file() string {
	return filepath.Join(settings.Directory.ValueString(), hex.EncodeToString([]byte(m.Name.ValueString())))
}

func (m model) save(diagnostics *diag.Diagnostics) {
	if err := os.WriteFile(m.file(), []byte(m.Label.ValueString()), 0o600); err != nil {
		diagnostics.AddError("Cannot save it", err.Error())
	}
}

func (t thing) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var state model
	resp.Diagnostics.Append(req.Plan.Get(ctx, &state)...)
	// Like a real server, it refuses some of what got past validation.
	if state.Size.ValueInt64() == 3 {
		resp.Diagnostics.AddError("Cannot create it", "that size is sold out")
		return
	}
	if t.flaw == createDiffers && !state.Tags.IsNull() {
		tags := state.Tags.Elements()
		maps.DeleteFunc(tags, func(_ string, value attr.Value) bool { return value.Equal(types.StringValue("")) })
		state.Tags = types.MapValueMust(types.StringType, tags)
	}
	state.save(&resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}

func (t thing) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state model
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	if _, err := os.Stat(state.file()); errors.Is(err, os.ErrNotExist) {
		resp.State.RemoveResource(ctx)
		return
	}
	if t.flaw == drifts && !state.Items.IsNull() {
		items := state.Items.Elements()
		slices.SortFunc(items, func(first, second attr.Value) int { return strings.Compare(first.String(), second.String()) })
		state.Items = types.ListValueMust(types.StringType, items)
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}

func (thing) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var state model
	resp.Diagnostics.Append(req.Plan.Get(ctx, &state)...)
	state.save(&resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}

func (t thing) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state model
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	if t.flaw == stuck && state.Enabled.ValueBool() {
		resp.Diagnostics.AddError("Cannot delete it", "it is enabled")
	} else if err := os.Remove(state.file()); err != nil && !errors.Is(err, os.ErrNotExist) {
		resp.Diagnostics.AddError("Cannot delete it", err.Error())
	}
}
