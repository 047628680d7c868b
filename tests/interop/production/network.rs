//! A deployment of thirty aws resources on moto, which refuses to delete a network that still has something in it.

use serde_json::{Value as Json, json};

use super::servers::{Moto, Server};
use super::workspace::Workspace;

const APPLY: &str = "apply main.yaml --state main.db --yes";
const PLAN: &str = "plan main.yaml --state main.db --exit-code";

/// A VPC with a gateway, and seven resources for each subnet. A subnet has a name, and the third number of its addresses.
fn network(subnets: &[(&str, u8)], team: &str) -> Json {
    let mut resources = json!({});
    let mut add = |name: &str, resource_type: &str, inputs: Json| {
        resources[name] = json!({"type": resource_type, "provider": "aws", "inputs": inputs});
    };
    add("vpc", "aws_vpc", json!({"cidr_block": "10.1.0.0/16", "tags": {"team": team}}));
    add("gateway", "aws_internet_gateway", json!({"vpc_id": "${vpc.id}"}));
    for (name, number) in subnets {
        let id = |part: &str| format!("${{{name}_{part}.id}}");
        let subnet =
            json!({"vpc_id": "${vpc.id}", "cidr_block": format!("10.1.{number}.0/24"), "tags": {"Name": name}});
        let route = json!({"route_table_id": id("table"), "destination_cidr_block": "10.2.0.0/16", "gateway_id": "${gateway.id}"});
        let rule = json!({
            "security_group_id": id("group"),
            "cidr_ipv4": format!("${{{name}_subnet.outputs.cidr_block}}"),
            "ip_protocol": "tcp",
            "from_port": 443,
            "to_port": 443,
        });
        let parts = [
            ("subnet", "aws_subnet", subnet),
            ("table", "aws_route_table", json!({"vpc_id": "${vpc.id}"})),
            ("route", "aws_route", route),
            ("link", "aws_route_table_association", json!({"subnet_id": id("subnet"), "route_table_id": id("table")})),
            ("group", "aws_security_group", json!({"vpc_id": "${vpc.id}", "name": name})),
            ("rule", "aws_vpc_security_group_ingress_rule", rule),
            ("parameter", "aws_ssm_parameter", json!({"name": name, "type": "String", "value": id("subnet")})),
        ];
        for (part, resource_type, inputs) in parts {
            add(&format!("{name}_{part}"), resource_type, inputs);
        }
    }
    resources
}

/// Returns the EC2 objects of a kind, such as `RouteTables`, that match one filter.
fn describe(moto: &Moto, operation: &str, kind: &str, (filter, value): (&str, &Json)) -> Vec<Json> {
    let answer = moto.call("ec2", operation, &json!({"Filters": [{"Name": filter, "Values": [value]}]})).unwrap();
    answer[kind].as_array().unwrap().clone()
}

/// Checks that the mock has just these subnets in the VPC, with all that belongs to each. Returns their ids.
fn check_subnets(moto: &Moto, vpc: &Json, subnets: &[(&str, u8)]) -> Vec<Json> {
    let in_vpc = ("vpc-id", vpc);
    let found = describe(moto, "describe_subnets", "Subnets", in_vpc);
    let tables = describe(moto, "describe_route_tables", "RouteTables", in_vpc);
    let groups = describe(moto, "describe_security_groups", "SecurityGroups", in_vpc);
    let gateways = describe(moto, "describe_internet_gateways", "InternetGateways", ("attachment.vpc-id", vpc));
    let parameters = moto.call("ssm", "describe_parameters", &json!({})).unwrap()["Parameters"].take();
    // A VPC comes with one route table and one security group.
    let counts = [found.len(), tables.len() - 1, groups.len() - 1, parameters.as_array().unwrap().len()];
    assert_eq!(counts, [subnets.len(); 4]);

    let mut ids = Vec::new();
    for (name, number) in subnets {
        let block = format!("10.1.{number}.0/24");
        let id = &found.iter().find(|subnet| subnet["CidrBlock"] == block).unwrap()["SubnetId"];
        let table = tables.iter().find(|table| table["Associations"][0]["SubnetId"] == *id).unwrap();
        assert_eq!(table["Routes"][1]["GatewayId"], gateways[0]["InternetGatewayId"], "{table:#}");
        let group = groups.iter().find(|group| group["GroupName"] == *name).unwrap();
        assert_eq!(group["IpPermissions"][0]["IpRanges"][0]["CidrIp"], block, "{group:#}");
        assert_eq!(moto.call("ssm", "get_parameter", &json!({"Name": name})).unwrap()["Parameter"]["Value"], *id);
        ids.push(id.clone());
    }
    ids
}

#[test]
fn a_network_of_thirty_aws_resources_is_made_changed_and_destroyed() {
    let moto = Moto::start();
    let workspace = Workspace::new(&moto);
    let apply = |resources: Json| {
        let providers = json!({"aws": {"plugin": "tf:aws", "config": moto.config()}});
        let file =
            json!({"version": 1, "providers": providers, "resources": resources, "outputs": {"vpc": "${vpc.id}"}});
        workspace.lab.write("main.yaml", file.to_string());
        let report = workspace.cli(APPLY).json();
        assert_eq!(workspace.cli(PLAN).json()["changes"], false);
        report
    };

    let subnets = [("web", 1), ("shop", 2), ("data", 3), ("spare", 4)];
    let report = apply(network(&subnets, "shop"));
    assert_eq!(report["resources"].as_object().unwrap().len(), 30);
    let vpc = &report["outputs"]["vpc"];
    let first_ids = check_subnets(&moto, vpc, &subnets);

    // One subnet is replaced and one is removed, while the VPC is updated in place.
    let subnets = [("web", 1), ("shop", 2), ("data", 9)];
    let report = apply(network(&subnets, "billing"));
    let actions = [
        ("vpc", "update"),
        ("web_subnet", "none"),
        ("data_subnet", "replace"),
        ("data_link", "replace"),
        ("data_parameter", "update"),
        ("spare_subnet", "delete"),
    ];
    for (name, action) in actions {
        assert_eq!(report["resources"][name], json!({"action": action, "status": "done"}), "{name}");
    }
    let ids = check_subnets(&moto, vpc, &subnets);
    assert!(ids[..2] == first_ids[..2] && ids[2] != first_ids[2]);
    let vpcs = || describe(&moto, "describe_vpcs", "Vpcs", ("vpc-id", vpc));
    assert_eq!(vpcs()[0]["Tags"], json!([{"Key": "team", "Value": "billing"}]));

    workspace.cli("destroy --state main.db --yes").succeeds();
    assert!(vpcs().is_empty());
    assert!(describe(&moto, "describe_subnets", "Subnets", ("vpc-id", vpc)).is_empty());
    assert_eq!(moto.call("ec2", "describe_internet_gateways", &json!({})).unwrap()["InternetGateways"], json!([]));
    assert_eq!(moto.call("ssm", "describe_parameters", &json!({})).unwrap()["Parameters"], json!([]));
}
