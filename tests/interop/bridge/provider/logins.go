package main

// A data source in each half of the provider, with sensitive attributes at several depths. Their values all end in
// "-hush".

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	dataschema "github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

func sdkLogin() *schema.Resource {
	ruleBlock := &schema.Resource{Schema: map[string]*schema.Schema{
		"port":  {Type: schema.TypeInt, Computed: true},
		"token": {Type: schema.TypeString, Computed: true, Sensitive: true},
	}}
	return &schema.Resource{
		Schema: map[string]*schema.Schema{
			"user":     {Type: schema.TypeString, Computed: true},
			"password": {Type: schema.TypeString, Computed: true, Sensitive: true},
			"headers":  {Type: schema.TypeMap, Computed: true, Sensitive: true, Elem: &schema.Schema{Type: schema.TypeString}},
			"rules":    {Type: schema.TypeList, Computed: true, Elem: ruleBlock},
		},
		ReadContext: func(_ context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
			data.SetId("login")
			return diag.FromErr(errors.Join(
				data.Set("user", "ada"),
				data.Set("password", "password-hush"),
				data.Set("headers", map[string]string{"cookie": "cookie-hush"}),
				data.Set("rules", []any{map[string]any{"port": 22, "token": "token-hush"}}),
			))
		},
	}
}

type frameworkKeys struct{}

type keysModel struct {
	Master string          `tfsdk:"master"`
	ByZone map[string]rule `tfsdk:"by_zone"`
}

func (frameworkKeys) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = "depot_framework_keys"
}

func (frameworkKeys) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	ruleObject := dataschema.NestedAttributeObject{Attributes: map[string]dataschema.Attribute{
		"port":  dataschema.Int64Attribute{Computed: true},
		"token": dataschema.StringAttribute{Computed: true, Sensitive: true},
	}}
	resp.Schema.Attributes = map[string]dataschema.Attribute{
		"master":  dataschema.StringAttribute{Computed: true, Sensitive: true},
		"by_zone": dataschema.MapNestedAttribute{Computed: true, NestedObject: ruleObject},
	}
}

func (frameworkKeys) Read(ctx context.Context, _ datasource.ReadRequest, resp *datasource.ReadResponse) {
	token := "north-hush"
	keys := keysModel{Master: "master-hush", ByZone: map[string]rule{"north": {Port: 443, Token: &token}}}
	resp.Diagnostics.Append(resp.State.Set(ctx, keys)...)
}
