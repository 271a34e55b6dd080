//! Headless Chromium, through the few WebDriver calls that the tests need.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::support::*;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
const INSTALL: &str = "install `chromium` and `chromium-driver`, and put them on PATH";

pub struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    pub async fn start() -> Self {
        // Several browsers at once starve a small machine.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let turn = ONE_AT_A_TIME.lock().await;
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = Process(driver.expect(INSTALL));
        let mut lines = BufReader::new(driver.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let started = lines.find(|line| line.contains("successfully on port")).expect("chromedriver did not start");
        let sessions =
            format!("http://127.0.0.1:{}/session", started.trim_end_matches('.').rsplit(' ').next().unwrap());

        let profile = tempfile::tempdir().unwrap();
        let own_profile = format!("--user-data-dir={}", profile.path().display());
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--window-size=1400,900",
            // Names under `.test` lead to the test's own servers, and no other name leads anywhere.
            "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            &own_profile,
        ];
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        args.extend(is_root.then_some("--no-sandbox"));
        let options = json!({ "binary": chromium(), "args": args });
        let wanted = json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let session = post(&sessions, json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        let session = format!("{sessions}/{}", session["sessionId"].as_str().unwrap());
        Self { session, _driver: driver, _profile: profile, _turn: turn }
    }

    fn call(&self, path: &str, body: Value) -> Result<Value, Value> {
        post(&format!("{}/{path}", self.session), body)
    }

    pub fn open(&self, url: &str) {
        self.call("url", json!({ "url": url })).unwrap();
    }

    /// The value of a JavaScript expression, once it has settled. Null while a page is loading.
    pub fn eval(&self, expression: &str) -> Value {
        self.call("execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).unwrap_or_default()
    }

    pub async fn until_shows(&self, selector: &str, text: &str) {
        let shows = format!("document.querySelector({}).innerText.includes({})", json!(selector), json!(text));
        let loaded = format!("document.readyState == 'complete' && {shows}");
        eventually(&format!("{selector} shows {text:?}"), async || self.eval(&loaded) == true).await;
    }

    pub fn click(&self, selector: &str) {
        let element = self.call("element", json!({ "using": "css selector", "value": selector })).unwrap();
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("element/{id}/click"), json!({})).unwrap();
    }

    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes) });
        self.call("actions", json!({ "actions": [keyboard] })).unwrap();
    }

    /// Presses Tab until the focus is on `selector`.
    pub fn tab_to(&self, selector: &str) {
        let is_there = format!("document.activeElement.matches({})", json!(selector));
        let reached = (0..40).any(|_| {
            self.press(TAB);
            self.eval(&is_there) == true
        });
        assert!(reached, "Tab never reaches {selector}");
    }

    /// Script errors, failed loads and refusals by the content security policy, since the last call.
    pub fn complaints(&self) -> Value {
        self.call("se/log", json!({ "type": "browser" })).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = http().delete(&self.session).call();
    }
}

fn post(url: &str, body: Value) -> Result<Value, Value> {
    let mut response = http().post(url).content_type("application/json").send(body.to_string()).unwrap();
    let value = serde_json::from_reader::<_, Value>(response.body_mut().as_reader()).unwrap()["value"].take();
    if response.status().is_success() { Ok(value) } else { Err(value) }
}

fn chromium() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    std::env::split_paths(&path)
        .flat_map(|dir| names.map(|name| dir.join(name)))
        .find(|file| file.is_file())
        .expect(INSTALL)
}
