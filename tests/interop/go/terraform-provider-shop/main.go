// A protocol 6 provider on terraform-plugin-framework. Its one resource has every kind of nesting, and exists only
// in its state. Whatever is unknown in a plan becomes its own name and the number of applies so far.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	settings "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

func main() {
	debug := flag.Bool("debug", false, "wait for a host to attach")
	flag.Parse()
	options := providerserver.ServeOpts{Address: "example.com/tests/shop", Debug: *debug}
	if err := providerserver.Serve(context.Background(), func() provider.Provider { return shop{} }, options); err != nil {
		log.Fatal(err)
	}
}

type shop struct{}

func (shop) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "shop"
}

func (shop) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Attributes = map[string]settings.Attribute{"token": settings.StringAttribute{Optional: true, Sensitive: true}}
}

func (shop) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	if token := text(ctx, req.Config, "token"); strings.HasPrefix(token, "bad") {
		resp.Diagnostics.AddAttributeError(path.Root("token"), "Refused", token+" has expired")
	}
}

func (shop) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (shop) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return order{} }}
}

func (shop) Functions(context.Context) []func() function.Function {
	return []func() function.Function{func() function.Function { return join{} }}
}

func text(ctx context.Context, from interface {
	GetAttribute(context.Context, path.Path, any) diag.Diagnostics
}, name string,
) string {
	var value types.String
	from.GetAttribute(ctx, path.Root(name), &value)
	return value.ValueString()
}

type join struct{}

func (join) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "join"
}

func (join) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Parameters:        []function.Parameter{function.StringParameter{Name: "separator"}},
		VariadicParameter: function.StringParameter{Name: "parts"},
		Return:            function.StringReturn{},
	}
}

func (join) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var separator string
	var parts []string
	if resp.Error = req.Arguments.Get(ctx, &separator, &parts); len(parts) == 0 {
		resp.Error = function.NewArgumentFuncError(1, "there is nothing to join")
		return
	}
	resp.Error = resp.Result.Set(ctx, strings.Join(parts, separator))
}

type order struct{}

func (order) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "shop_order"
}

func (order) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	replaces := []planmodifier.String{stringplanmodifier.RequiresReplace()}
	member := map[string]schema.Attribute{
		"item":   schema.StringAttribute{Required: true},
		"code":   schema.StringAttribute{Optional: true, Sensitive: true},
		"serial": schema.StringAttribute{Computed: true},
	}
	resp.Schema.Attributes = map[string]schema.Attribute{
		"name":     schema.StringAttribute{Required: true, PlanModifiers: replaces},
		"id":       schema.StringAttribute{Computed: true, PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown()}},
		"weight":   schema.NumberAttribute{Optional: true},
		"tags":     schema.SetAttribute{Optional: true, ElementType: types.StringType},
		"password": schema.StringAttribute{Optional: true, WriteOnly: true},
		"strength": schema.StringAttribute{Computed: true},
		"extra":    schema.DynamicAttribute{Optional: true},
		"flavours": schema.DynamicAttribute{Computed: true},
		"trouble":  schema.StringAttribute{Optional: true},
		"lines":    schema.ListNestedAttribute{Optional: true, NestedObject: schema.NestedAttributeObject{Attributes: member}},
		"gifts":    schema.MapNestedAttribute{Optional: true, NestedObject: schema.NestedAttributeObject{Attributes: member}},
		"address": schema.SingleNestedAttribute{Optional: true, Attributes: map[string]schema.Attribute{
			"country": schema.StringAttribute{Required: true, PlanModifiers: replaces},
			"street":  schema.StringAttribute{Optional: true, DeprecationMessage: "Nobody reads it."},
			"pin":     schema.StringAttribute{Optional: true, WriteOnly: true},
			"zone":    schema.StringAttribute{Computed: true},
		}},
	}
	resp.Schema.Blocks = map[string]schema.Block{
		"rule": schema.SetNestedBlock{NestedObject: schema.NestedBlockObject{Attributes: member}},
	}
}

type private interface {
	GetKey(context.Context, string) ([]byte, diag.Diagnostics)
	SetKey(context.Context, string, []byte) diag.Diagnostics
}

func apply(ctx context.Context, config tfsdk.Config, plan tfsdk.Plan, state *tfsdk.State, kept private, problems *diag.Diagnostics) {
	stored, _ := kept.GetKey(ctx, "applies")
	applies, _ := strconv.Atoi(string(stored))
	kept.SetKey(ctx, "applies", []byte(strconv.Itoa(applies+1)))
	state.Raw, _ = tftypes.Transform(plan.Raw, func(at *tftypes.AttributePath, value tftypes.Value) (tftypes.Value, error) {
		if value.IsKnown() {
			return value, nil
		}
		return tftypes.NewValue(tftypes.String, fmt.Sprintf("%v-%d", at.LastStep(), applies+1)), nil
	})
	state.SetAttribute(ctx, path.Root("strength"), strconv.Itoa(len(text(ctx, config, "password"))))
	flavours := types.SetValueMust(types.StringType, []attr.Value{types.StringValue("mint")})
	state.SetAttribute(ctx, path.Root("flavours"), types.DynamicValue(flavours))
	switch text(ctx, config, "trouble") {
	case "partial":
		problems.AddAttributeError(path.Root("lines").AtListIndex(0).AtName("item"), "Sold out", "The rest was ordered.")
	case "lie":
		state.SetAttribute(ctx, path.Root("name"), "another")
	case "crash":
		panic("out of cheese")
	}
}

func (order) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	apply(ctx, req.Config, req.Plan, &resp.State, resp.Private, &resp.Diagnostics)
}

func (order) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	apply(ctx, req.Config, req.Plan, &resp.State, resp.Private, &resp.Diagnostics)
}

func (order) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var flavours types.Dynamic
	req.State.GetAttribute(ctx, path.Root("flavours"), &flavours)
	if _, isSet := flavours.UnderlyingValue().(types.Set); !isSet && !flavours.IsNull() {
		resp.Diagnostics.AddError("The flavours came back as another type", "")
	}
}

func (order) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if stored, _ := req.Private.GetKey(ctx, "applies"); stored == nil || text(ctx, req.State, "trouble") == "stuck" {
		resp.Diagnostics.AddError("It cannot be cancelled", "")
	}
}
