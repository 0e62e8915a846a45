"""The tuned constants of the neural aligners. A stored checkpoint fits only the dimensions that it was trained with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TransEHyperparameters:
    """The settings of the joint translation embedding."""

    embedding_dim: int = 128  # a multiple of 8; capacity against time and memory
    learning_rate: float = 0.05  # of Adagrad; speed of convergence against stability
    max_batch_size: int = 4096  # triples; larger batches are faster, but make fewer updates
    min_batch_count: int = 8  # per graph and epoch, so that a small graph still gets several updates
    negative_count: int = 512  # shared by a batch; more include harder negatives, and cost time
    inverse_temperature: float = 6  # of the softmax over cosines; a higher one concentrates on the hardest negatives
    same_as_repeats: int = 5  # of each anchor in an epoch, since the edges far outnumber the anchors


@dataclass(frozen=True)
class TensorNetworkHyperparameters:
    """The settings of NtnEA."""

    embedding: TransEHyperparameters = TransEHyperparameters()
    max_embedding_epochs: int = 24  # bounds the time if early stopping does not
    bootstrap_epochs: int = 2  # after new anchors were added; few, since the embedding is trained already
    validation_interval: int = 2  # epochs; a shorter one stops sooner, and writes more checkpoints
    # The held-out seeds validate the embedding and train the tensor, but are lost to the embedding as anchors.
    held_out_proportion: float = 0.1
    max_held_out_count: int = 2000

    slice_count: int = 200  # the capacity of the tensor, whose cost is linear in it
    projection_dim: int = 64  # the principal axes that the tensor works on, since its size is quadratic in them
    tensor_learning_rate: float = 1e-3  # of Adam; speed of convergence against stability
    tensor_weight_decay: float = 5e-4  # the tensor has far more weights than training seeds
    max_tensor_epochs: int = 20  # bounds the time if early stopping does not
    tensor_batch_size: int = 64  # seeds; small, so that few seeds still give several updates per epoch
    negative_pool_size: int = 20  # the nearest neighbours of a seed, which each step rescores
    hard_negative_count: int = 5  # the highest-scoring of that pool, which enter the loss


@dataclass(frozen=True)
class DualGraphHyperparameters:
    """The settings of DRG+ESGCN."""

    # An entity's vector has a part for its name and one for anchors. Each dimension trades capacity against memory.
    name_dim: int = 128
    anchor_dim: int = 192  # a multiple of 8
    gate_dim: int = 16  # the rank of the highway gates; low, to keep their weights few
    layer_count: int = 2  # of convolutions; each reaches one hop further, and smooths the vectors more
    attention_weights: tuple[float, ...] = (0.1, 0.3)  # what each round of attention adds to an entity's input vector
    dual_neighbour_count: int = 32  # the most similar relations that each one attends to; keeps the dual graph sparse
    max_subgraph_size: int = 60_000  # entities in one forward pass; bounds memory, and truncates neighbourhoods

    margin: float = 0.3  # in cosine, by which a seed should lead its negatives
    hinge_sharpness: float = 20  # a higher one approaches the hard hinge on the single hardest negative
    negative_count: int = 25  # the nearest wrong counterparts of each entity of a seed; more cost time and memory
    learning_rate: float = 0.03  # of Adam; speed of convergence against stability
    # Scales the learning rate of the name projection, which has the most weights and would memorize the seeds.
    name_learning_rate_factor: float = 0.1
    max_epochs: int = 60  # of one step each; bounds the time if early stopping does not
    validation_interval: int = 5  # epochs; a shorter one stops sooner, and costs more forward passes
    validation_negative_count: int = 20  # ranks beyond it hardly change the MRR
    # The seeds that a step learns from are no anchors in that step, so more of them leave it fewer anchors.
    batch_proportion: float = 0.25
    max_batch_size: int = 1500  # also of the validation seeds

    sampled_neighbour_count: int = 5  # per entity; the cost of matching a pair is quadratic in it
    matching_dim: int = 50  # of a neighbourhood's summary; capacity against time
    difference_weight: float = 0.9  # of a neighbour's difference from its match, against the neighbour's own vector
    matching_learning_rate: float = 0.01  # lower than the embedding's, since an epoch takes several steps
    matching_batch_size: int = 300  # seeds; bounds the memory of a step
    matching_negative_count: int = 8  # fewer than for the embedding, since each costs a comparison of neighbourhoods
    max_matching_epochs: int = 12  # bounds the time if early stopping does not
    matching_validation_interval: int = 2  # epochs; short, since the best validated state is the one that is kept

    @property
    def embedding_dim(self) -> int:
        return self.name_dim + self.anchor_dim
