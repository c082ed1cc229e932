//! Has this replica's writes to one entity take turns, in order, rather than race for its ETag.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use parking_lot::Mutex;

use crate::model::{CollectionId, Key};

type Place = (CollectionId, Key);
/// Resolves when a turn is dropped.
type Ended = Shared<oneshot::Receiver<()>>;

/// The last turn taken for each entity that is being written.
#[derive(Default, Clone)]
pub struct Turns(Arc<Mutex<HashMap<Place, Ended>>>);

pub struct Turn {
    turns: Turns,
    places: Vec<Place>,
    ahead: Vec<Ended>,
    ended: Ended,
    _ends_on_drop: oneshot::Sender<()>,
}

impl Turns {
    /// Joins every key's line at once, so that two transactions cannot each wait for the other.
    pub fn take<'a>(&self, id: &CollectionId, keys: impl Iterator<Item = &'a Key>) -> Turn {
        let (sender, receiver) = oneshot::channel();
        let ended = receiver.shared();
        let places: Vec<Place> = keys.map(|key| (id.clone(), key.clone())).collect();
        let mut last = self.0.lock();
        let ahead = places.iter().filter_map(|place| last.insert(place.clone(), ended.clone())).collect();
        Turn { turns: self.clone(), places, ahead, ended, _ends_on_drop: sender }
    }
}

impl Turn {
    pub async fn wait(&mut self) {
        futures::future::join_all(self.ahead.drain(..)).await;
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut last = self.turns.0.lock();
        for place in &self.places {
            if last.get(place).is_some_and(|ended| ended.ptr_eq(&self.ended)) {
                last.remove(place);
            }
        }
    }
}
