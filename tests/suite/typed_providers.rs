//! A typed provider's calls. Each test runs in this process, and again over gRPC.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use provhost::provider::{Changes, CheckRequest, CreateRequest, DiffRequest, ImportRequest, UpdateRequest};
use provhost::typed::{Definition, Existing, ResourceType, Result, partial};
use provhost::{Context, Error, Host, Map, PluginSpec, ProviderHandle, Run, Secret, Server, Value, props};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::*;

const USER: &str = "club:index:User";
const BADGE: &str = "club:awards:Badge";

/// The age of each user, by name.
type Users = Arc<Mutex<BTreeMap<String, u8>>>;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Settings {
    town: String,
    seats: Option<u32>,
    hours: Option<BTreeMap<String, u8>>,
    key: Option<Secret<String>>,
}

struct Club {
    settings: Settings,
    users: Users,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct User {
    name: String,
    #[serde(default)]
    age: u8,
    password: Option<Secret<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Card {
    number: String,
    adult: bool,
    pin: Secret<u16>,
}

fn card(name: &str, age: u8) -> Card {
    Card { number: format!("no-{name}"), adult: age >= 18, pin: Secret::new(4711) }
}

impl ResourceType for User {
    type Provider = Club;
    type Inputs = User;
    type Outputs = Card;
    const REPLACES: &[&str] = &["name"];
    const STABLE: &[&str] = &["number"];
    const DELETE_BEFORE_REPLACE: bool = true;

    fn check(_: &Club, _: &Context, _: Option<User>, user: User) -> Result<User> {
        match &user.password {
            Some(password) if password.expose().len() < 8 => Err(format!("{} is too short", password.expose()).into()),
            _ => Ok(User { name: user.name.to_lowercase(), ..user }),
        }
    }

    fn create(club: &Club, _: &Context, user: User) -> Result<(String, Card)> {
        match user.name.as_str() {
            "io" => Err(io::Error::other("the disk is full"))?,
            "half" => Err(partial("it was interrupted", "half", &card("half", 0)))?,
            _ => club.users.lock().insert(user.name.clone(), user.age),
        };
        Ok((user.name.clone(), card(&user.name, user.age)))
    }

    fn read(club: &Club, _: &Context, old: Existing<Self>) -> Result<Option<(User, Card)>> {
        let Some(age) = club.users.lock().get(old.id()).copied() else { return Ok(None) };
        let password = old.inputs().ok().and_then(|user| user.password);
        Ok(Some((User { name: old.id().into(), age, password }, card(old.id(), age))))
    }

    fn update(club: &Club, _: &Context, old: Existing<Self>, user: User) -> Result<Card> {
        if user.age == 99 {
            return Err(partial("it was interrupted", old.id(), &()).into());
        }
        club.users.lock().insert(user.name, user.age);
        Ok(Card { adult: user.age >= 18, ..old.outputs()? })
    }

    fn delete(club: &Club, _: &Context, old: Existing<Self>) -> Result<()> {
        club.users.lock().remove(old.id());
        Ok(())
    }
}

/// A resource with no outputs and no update, which always reads as having no color.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Badge {
    color: Option<String>,
}

impl ResourceType for Badge {
    type Provider = Club;
    type Inputs = Badge;
    type Outputs = ();

    fn create(_: &Club, _: &Context, _: Badge) -> Result<(String, ())> {
        Ok(("badge".into(), ()))
    }

    fn read(_: &Club, _: &Context, old: Existing<Self>) -> Result<Option<(Badge, ())>> {
        Ok(Some((Badge { color: None }, old.outputs()?)))
    }

    fn delete(_: &Club, _: &Context, _: Existing<Self>) -> Result<()> {
        Ok(())
    }
}

fn definition(users: &Users) -> Definition<Club> {
    let users = users.clone();
    Definition::builder("club", "1.2.3", move |_, settings| Ok(Club { settings, users: users.clone() }))
        .config_replaces(["town"])
        .resource::<User>("User")
        .resource::<Badge>("awards:Badge")
        .function("getSettings", |club, _, ()| Ok(Map::from_serde(&club.settings)?))
        .function("leak", |club, _, ()| -> Result<()> {
            Err(club.settings.key.as_ref().unwrap().expose().as_str().into())
        })
        .build()
        .unwrap()
}

struct World {
    host: Host,
    run: Run,
    spec: PluginSpec,
    users: Users,
}

impl World {
    fn club(&self, config: Map) -> provhost::Result<ProviderHandle> {
        self.host.provider(&self.run, &self.spec, config)
    }
}

fn both_ways(test: impl Fn(&World, &Run)) {
    for is_served in [false, true] {
        let users = Users::default();
        let definition = definition(&users);
        let server = Server::start(definition.provider(), None).unwrap();
        let spec = if is_served { PluginSpec::attached("club", server.port()) } else { "club@1.2.3".parse().unwrap() };
        let host = Host::builder().typed(&definition).build().unwrap();
        let world = World { run: host.begin().unwrap(), host, spec, users };
        test(&world, &world.run);
    }
}

fn town() -> Map {
    props! { "town": "Oslo" }
}

#[test]
fn a_resource_goes_through_its_life_and_drift_is_corrected() {
    both_ways(|world, run| {
        let club = world.club(town()).unwrap();
        assert_eq!(club.info().version.as_ref().unwrap().to_string(), "1.2.3");
        let inputs = props! { "name": "Ada", "age": "17", "password": "swordfish" };
        let ada = club.create(run, "club:User", inputs.clone()).unwrap();
        let state = props! {
            "name": "ada", "age": 17, "password": Value::secret("swordfish"),
            "number": "no-ada", "adult": false, "pin": Value::secret(4711),
        };
        assert_eq!((ada.urn.type_token(), &ada.outputs), (USER, &state));
        assert!(ada.inputs["password"].is_secret());
        assert_eq!(club.diff(run, &ada, inputs.clone()).unwrap().changes, Changes::None);

        world.users.lock().insert("ada".into(), 40);
        assert_eq!(club.diff(run, &ada, inputs.clone()).unwrap().changed, ["age"]);
        let ada = club.update(run, &ada, inputs).unwrap();
        assert_eq!((world.users.lock()["ada"], &ada.outputs), (17, &state));

        let renamed = club.diff(run, &ada, props! { "name": "eve", "age": 18 }).unwrap();
        assert!(renamed.replaces == ["name"] && renamed.delete_before_replace, "{renamed:?}");
        let imported = club.protocol(run).import(&ImportRequest::new(USER, "ada")).unwrap().unwrap();
        assert_eq!(imported.inputs, props! { "name": "ada", "age": 17 });

        club.delete(run, &ada).unwrap();
        assert!(world.users.lock().is_empty() && club.read(run, &ada).unwrap().is_none());
    });
}

#[test]
fn configuration_is_typed_whether_it_comes_as_text_or_not() {
    for (seats, hours) in [(Value::from("10"), Value::from(r#"{"mon":9}"#)), (10.into(), props! { "mon": 9 }.into())] {
        both_ways(|world, run| {
            let config = props! { "town": "10", "seats": seats.clone(), "hours": hours.clone(), "key": "hunter2" };
            let club = world.club(config).unwrap();
            let settings = club.invoke(run, "club:index:getSettings", props! {}).unwrap();
            let hours = props! { "mon": 9 };
            assert_eq!(settings, props! { "town": "10", "seats": 10, "hours": hours, "key": Value::secret("hunter2") });
            let leaked = club.invoke(run, "club:index:leak", props! {}).unwrap_err();
            assert_has(&leaked, &["[secret]"]);
            assert_lacks(leaked, "hunter2");
        });
    }
    both_ways(|world, _| {
        let refused = world.club(props! { "twon": "Oslo", "seats": "ten" }).unwrap_err();
        assert_has(refused, &["did you mean \"town\"", "seats: must be an integer", "town: is required"]);
    });
}

#[test]
fn only_the_listed_configuration_keys_replace_resources() {
    both_ways(|world, run| {
        let club = world.club(town()).unwrap();
        let old = provhost::Resource::new("pulumi:providers:club", "default", props! { "town": "Oslo", "seats": "1" });
        let diff = |news| club.protocol(run).diff_config(&DiffRequest::new(old.clone(), news)).unwrap();
        assert_eq!(diff(props! { "town": "Oslo", "seats": 1 }).changes, Changes::None);
        assert_eq!(diff(props! { "town": "Rome", "seats": 2 }).replaces, ["town"]);
    });
}

#[test]
fn a_preview_changes_nothing_and_knows_only_what_it_can() {
    both_ways(|world, run| {
        let club = world.club(town()).unwrap();
        let protocol = club.protocol(run);
        let checked = protocol.check(&CheckRequest::new(USER, props! { "name": Value::Unknown })).unwrap();
        assert_eq!(checked, props! { "name": Value::Unknown, "age": 0 });
        let refused = protocol.check(&CheckRequest::new(USER, props! { "name": Value::Unknown, "age": "old" }));
        assert_has(refused.unwrap_err(), &["age: must be an integer"]);
        let preview = protocol.create(&CreateRequest::new(USER, checked).into_preview()).unwrap();
        assert!(preview.outputs["age"] == 0.into() && preview.outputs["number"] == Value::Unknown, "{preview:?}");
        assert!(world.users.lock().is_empty());

        let ada = club.create(run, USER, props! { "name": "ada" }).unwrap();
        let news = props! { "name": "ada", "age": Value::Unknown };
        let diff = club.diff(run, &ada, news.clone()).unwrap();
        assert!(diff.changed == ["age"] && !diff.needs_replacement(), "{diff:?}");
        let preview = protocol.update(&UpdateRequest::new(ada, news).into_preview()).unwrap();
        assert_eq!([&preview.outputs["number"], &preview.outputs["adult"]], [&"no-ada".into(), &Value::Unknown]);
        assert_eq!(world.users.lock()["ada"], 0);
    });
}

#[test]
fn an_input_that_a_later_version_adds_with_a_default_is_no_change() {
    both_ways(|world, run| {
        let club = world.club(town()).unwrap();
        let mut ada = club.create(run, USER, props! { "name": "ada" }).unwrap();
        ada.inputs.remove("age");
        assert_eq!(club.without_refresh().diff(run, &ada, props! { "name": "ada" }).unwrap().changes, Changes::None);
    });
}

#[test]
fn an_error_says_what_became_of_the_resource() {
    both_ways(|world, run| {
        let club = world.club(town()).unwrap();
        let create = |inputs| club.create(run, USER, inputs).unwrap_err();
        let failed = create(props! { "name": "io" });
        assert!(failed.is_uncertain() && failed.to_string().contains("the disk is full"), "{failed}");
        let refused = create(props! { "name": "ada", "password": "hunter2" });
        assert!(!refused.is_uncertain() && refused.to_string().contains("[secret] is too short"), "{refused}");

        let half = create(props! { "name": "half", "age": 3 }).partial().unwrap().clone();
        assert_eq!((half.urn.type_token(), half.id.as_str()), (USER, "half"));
        assert_eq!([&half.outputs["age"], &half.outputs["number"]], [&3.into(), &"no-half".into()]);
        let ada = club.create(run, USER, props! { "name": "ada" }).unwrap();
        let interrupted = club.update(run, &ada, props! { "name": "ada", "age": 99 }).unwrap_err();
        assert_eq!(interrupted.partial().unwrap().outputs, ada.outputs);
    });
}

#[test]
fn calls_are_dispatched_by_token() {
    both_ways(|world, run| {
        let club = world.club(town()).unwrap();
        let badge = club.create(run, BADGE, props! { "color": "red" }).unwrap();
        assert_eq!(badge.outputs, props! { "color": "red" });
        // The color has been unset behind our back, and there is no update to put it right.
        assert_has(club.update(run, &badge, props! { "color": "red" }).unwrap_err(), &["color: cannot change"]);

        let missing = club.create(run, "club:index:Usr", props! {}).unwrap_err();
        assert_has(missing, &["has no resource type club:index:Usr", "did you mean \"club:index:User\""]);
        assert!(matches!(club.invoke(run, USER, props! {}), Err(Error::Failed(_))));
    });
}

#[test]
fn the_schema_has_the_state_the_secrets_and_what_replaces() {
    let schema: serde_json::Value = definition(&Users::default()).schema().parse().unwrap();
    let user = &schema["resources"][USER];
    assert_eq!(user["requiredInputs"], serde_json::json!(["name"]));
    assert_eq!(user["required"], serde_json::json!(["adult", "age", "name", "number", "pin"]));
    for flag in [
        &user["inputProperties"]["name"]["willReplaceOnChanges"],
        &user["inputProperties"]["password"]["secret"],
        &user["properties"]["pin"]["secret"],
        &schema["config"]["variables"]["key"]["secret"],
        &schema["provider"]["inputProperties"]["town"]["willReplaceOnChanges"],
    ] {
        assert_eq!(flag, true);
    }
    assert!(user["inputProperties"]["age"]["willReplaceOnChanges"].is_null());
}
