//! `lanegate usage --by`.

use serde_json::json;

use crate::parked::on_both_stores;
use crate::support::{assert_fields, wait_until};
use crate::world::{OTHER, USER, World};

#[tokio::test]
async fn spending_is_reported_by_person_day_and_model_and_names_stay_text_in_csv() {
    on_both_stores(async |store| {
        let prices = "prices.test-model = { input = 1, output = 2 }";
        let config = format!("timezone = 'Pacific/Kiritimati'\n{prices}\n{store}");
        let (world, _gateway) = World::running(&config).await;
        let from = json!({ "from": { "id": USER, "first_name": "=SUM(A1), \"x\"" } });
        for _ in 0..2 {
            world
                .delivered(&world.telegram.say_with(USER, "hi", from.clone()))
                .await;
        }
        world.delivered(&world.telegram.say(OTHER, "hi")).await;
        wait_until("the calls to be stored", async || {
            world.json(&["usage", "--by", "model"]).await[0]["calls"] == 3
        })
        .await;

        let people = world.json(&["usage", "--by", "person"]).await;
        assert_fields(
            &people[0],
            &json!({ "user_id": "1001", "input_tokens": 40, "cost": 0.00006 }),
        );
        assert_fields(&people[1], &json!({ "name": "User1002", "calls": 1 }));
        let csv = world.succeeds("usage --by person,model --csv").await;
        assert_eq!(
            csv.lines().take(2).collect::<Vec<_>>(),
            [
                "platform,user_id,name,model,calls,input_tokens,cached_tokens,output_tokens,cost,\
                 unpriced_calls",
                r#"telegram,1001,"'=SUM(A1), ""x""",test-model,2,40,0,10,0.00006,0"#
            ]
        );

        let days = world.json(&["usage", "--by", "day"]).await;
        let day = days[0]["day"].as_str().unwrap();
        let that_day = ["usage", "--by", "day", "--since", day, "--until", day];
        assert_eq!(world.json(&that_day).await[0], days[0]);
        assert_eq!(
            world.json(&["usage", "--by", "day", "--until", "2d"]).await,
            json!([])
        );
    })
    .await;
}

#[tokio::test]
async fn a_model_without_a_price_has_no_cost_instead_of_none_to_pay() {
    let (world, gateway) = World::running("").await;
    world.delivered(&world.telegram.say(USER, "hi")).await;
    gateway.terminate().await;
    let models = world.json(&["usage", "--by", "model"]).await;
    assert_fields(&models[0], &json!({ "cost": null, "unpriced_calls": 1 }));
}
